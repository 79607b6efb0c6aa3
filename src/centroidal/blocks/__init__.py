"""Rows held in one place, dense or sparse: their distances, labels and sums."""
