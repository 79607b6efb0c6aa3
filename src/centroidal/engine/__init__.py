"""Seeding, the Lloyd loop and the search for a better optimum."""
