"""Where a data set's pieces live, and how a task reaches each of them."""
