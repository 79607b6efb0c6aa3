"""Pictures of a clustering. Each takes and returns Matplotlib axes, and sets no global state."""

from centroidal.plot.animation import animate
from centroidal.plot.charts import choice, profiles, silhouettes
from centroidal.plot.maps import clusters
from centroidal.plot.style import colors

__all__ = ["animate", "choice", "clusters", "colors", "profiles", "silhouettes"]
