"""Reduce a photo to a few colours.

python examples/palette.py [PHOTO]
"""

import sys

import numpy as np
from PIL import Image
from sklearn.datasets import load_sample_image

from centroidal import KMeans

if len(sys.argv) > 1:
    photo = np.asarray(Image.open(sys.argv[1]).convert("RGB"))
else:
    photo = load_sample_image("flower.jpg")

model = KMeans(8, random_state=0).fit(photo.reshape(-1, 3))
palette = model.cluster_centers_.round().astype(np.uint8)

for color, count in zip(palette, np.bincount(model.labels_), strict=True):
    print(f"#{color.tobytes().hex()} {count / len(model.labels_):4.0%}")
Image.fromarray(palette[model.labels_].reshape(photo.shape)).save("palette.png")
print("Wrote palette.png")
