"""Share a town's addresses among 12 vans, so that each has a compact zone and a fair load."""

import numpy as np

from centroidal import KMeans

rng = np.random.default_rng(0)
districts = rng.uniform(0, 20, (6, 2))  # Kilometres east and north
homes = rng.choice(6, 1200, p=[0.45, 0.25, 0.15, 0.08, 0.05, 0.02])
addresses = districts[homes] + rng.normal(size=(1200, 2))

for name, limits in ("free", {}), ("balanced", {"min_size": 95, "max_size": 105}):
    model = KMeans(12, random_state=0, **limits).fit(addresses)
    stops = np.bincount(model.labels_)
    spread = np.sqrt(model.inertia_ / len(addresses))
    print(f"{name}: {stops.min()} to {stops.max()} stops a van, {spread:.1f} km from its middle")
