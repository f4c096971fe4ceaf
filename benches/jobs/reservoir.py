"""Writes k.npy for reservoir.toml: a layered log-normal permeability over ten decades."""

import numpy as np
from scipy.ndimage import gaussian_filter

noise = np.random.default_rng(1).standard_normal((85, 220, 60))
smooth = gaussian_filter(noise, (0.5, 6, 3))
share = (smooth - smooth.min()) / np.ptp(smooth)
np.save("k.npy", 10 ** (-16 + 10 * share.ravel()))
