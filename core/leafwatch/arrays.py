"""Names for the array types that cross module boundaries."""

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]
"""A picture (height x width x 3, RGB) or a mask (height x width)."""

Floats = NDArray[np.float32]
