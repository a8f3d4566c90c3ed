"""Set the neuron model's constants from a picture's entropy, by Mamdani inference."""

import numpy as np

from leafwatch.methods.steps.pulses import Constants

# The paper's table of fuzzy sets is lost. The HIGH sets peak at its one worked point; each
# triangle falls to zero at its neighbour's peak.
_LOW = Constants(f=0.70, g=0.75, h=15.0)
_HIGH = Constants(f=0.77, g=0.81, h=18.6)
_LOW_ENTROPY_ENDS, _HIGH_ENTROPY_STARTS = 0.6, 0.4
_UNIVERSE = np.linspace(-1, 2, 601)
"""Any output, measured from its LOW peak at 0 to its HIGH peak at 1."""


def neuron_constants(entropy: float) -> Constants:
    """IF entropy is LOW THEN f, g and h are LOW; IF it is HIGH, they are HIGH."""
    strengths = (
        np.interp(entropy, (0, _LOW_ENTROPY_ENDS), (1, 0)),
        np.interp(entropy, (_HIGH_ENTROPY_STARTS, 1), (0, 1)),
    )
    clipped = [
        np.clip(1 - np.abs(_UNIVERSE - peak), 0, strength)
        for peak, strength in enumerate(strengths)
    ]
    centroid = float(np.average(_UNIVERSE, weights=np.maximum(*clipped)))
    return Constants(
        *(low + centroid * (high - low) for low, high in zip(_LOW, _HIGH, strict=True))
    )
