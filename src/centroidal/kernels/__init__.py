"""Compiled arithmetic. Nothing here decides policy."""
