"""Centroidal beside its peers. See `__main__`."""
