"""Fast, exact k-means."""
