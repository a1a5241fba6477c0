"""Scores between two uint8 pictures, over all their channels."""

import numpy as np

# What identical pictures score, as JSON has no infinity.
PERFECT_PSNR = 100.0


def mse(a: np.ndarray, b: np.ndarray) -> float:
    return float(np.square(a.astype(np.float32) - b).mean(dtype=np.float64))


def psnr(a: np.ndarray, b: np.ndarray, peak: int = 255) -> float:
    error = mse(a, b)
    return min(float(10 * np.log10(peak**2 / error)), PERFECT_PSNR) if error else PERFECT_PSNR


def quality(a: np.ndarray, b: np.ndarray) -> dict[str, float]:
    """PSNR, SSIM, MSE and APE (the mean absolute pixel error) of pictures [H, W, C]."""
    from skimage.metrics import structural_similarity

    a, b = a.astype(np.float32), b.astype(np.float32)
    return {
        "psnr": psnr(a, b),
        "ssim": float(structural_similarity(a, b, channel_axis=-1, data_range=255)),
        "mse": mse(a, b),
        "ape": float(np.abs(a - b).mean(dtype=np.float64)),
    }
