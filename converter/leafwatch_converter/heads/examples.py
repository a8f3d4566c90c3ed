"""Example features that travel in a bundle, so that retraining does not forget what it lacks."""

import io
from dataclasses import dataclass

import numpy as np

from leafwatch.arrays import Floats
from leafwatch.bundle import Bundle, find_bundle
from leafwatch_converter.heads.linear import Indices

OTHER_PLANT, NO_PLANT = -1, -2
_MOST_OF_SUBJECT, _MOST_OF_OTHERS = 240, 180


@dataclass(frozen=True)
class Examples:
    features: Floats
    kinds: Indices
    """Per row: the index of its label, OTHER_PLANT or NO_PLANT."""

    @classmethod
    def of(cls, features: Floats, kinds: Indices | int) -> "Examples":
        return cls(features, np.broadcast_to(np.asarray(kinds, np.int64), len(features)))

    @classmethod
    def read(cls, bundle: Bundle) -> "Examples":
        """A bundle without any borrows those of a built-in model on the same network."""
        if "examples" not in bundle.parts:
            built_in = map(find_bundle, ("any", "mango"))
            network = bundle.part("network")
            bundle = next((one for one in built_in if one.part("network") == network), bundle)
        with np.load(io.BytesIO(bundle.part("examples"))) as stored:
            return cls(stored["features"].astype(np.float32), stored["kinds"].astype(np.int64))

    def __add__(self, other: "Examples") -> "Examples":
        return Examples(
            np.vstack([self.features, other.features]), np.append(self.kinds, other.kinds)
        )

    def where(self, chosen: np.ndarray) -> "Examples":
        return Examples(self.features[chosen], self.kinds[chosen])

    @property
    def subject(self) -> "Examples":
        return self.where(self.kinds >= 0)

    @property
    def others(self) -> "Examples":
        return self.where(self.kinds < 0)

    def to_bytes(self) -> bytes:
        """A sample of each kind, well under a megabyte in all."""
        rng = np.random.default_rng(0)
        per_class = max(4, _MOST_OF_SUBJECT // max(1, len(np.unique(self.subject.kinds))))
        rows = [
            rng.permutation(np.flatnonzero(self.kinds == kind))[
                : per_class if kind >= 0 else _MOST_OF_OTHERS
            ]
            for kind in np.unique(self.kinds)
        ]
        kept = self.where(np.concatenate(rows))
        buffer = io.BytesIO()
        np.savez_compressed(
            buffer, features=kept.features.astype("<f2"), kinds=kept.kinds.astype("<i2")
        )
        return buffer.getvalue()
