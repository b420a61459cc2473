"""How close a preview is to the best that could be made."""

import numpy as np
from PIL import Image, ImageOps

from tests.support import photos


def reference(data, size=None):
    """A full decode, turned upright and shrunk with Lanczos."""
    image = ImageOps.exif_transpose(photos.decode(data)).convert("RGB")
    return image.resize(size or ImageOps.contain(image, (800, 800)).size, Image.Resampling.LANCZOS)


def ssim(one, other):
    """Mean structural similarity of the luma, with the usual 11-pixel Gaussian window."""
    weights = np.exp(-(np.arange(-5, 6) ** 2) / (2 * 1.5**2))

    def mean(plane):
        for axis in (0, 1):
            plane = np.lib.stride_tricks.sliding_window_view(plane, 11, axis) @ (weights / weights.sum())
        return plane

    x, y = (np.asarray(image.convert("L"), float) for image in (one, other))
    mean_x, mean_y = mean(x), mean(y)
    variances, covariance = mean(x * x + y * y) - mean_x**2 - mean_y**2, mean(x * y) - mean_x * mean_y
    c1, c2 = (0.01 * 255) ** 2, (0.03 * 255) ** 2
    likeness = (2 * mean_x * mean_y + c1) * (2 * covariance + c2) / ((mean_x**2 + mean_y**2 + c1) * (variances + c2))
    return float(likeness.mean())
