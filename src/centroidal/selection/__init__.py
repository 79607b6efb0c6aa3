"""Choosing the number of clusters."""

from centroidal.selection.choice import Choice, choose

__all__ = ["Choice", "choose"]
