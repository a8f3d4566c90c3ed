"""Prove on the machine at hand that a bundle still says what it said when it was made."""

from dataclasses import replace

import numpy as np

from leafwatch.arrays import Floats
from leafwatch.bundle import Bundle
from leafwatch.bundle.manifest import KnownAnswer
from leafwatch.errors import BundleError
from leafwatch.photos import Photo, encode_jpeg
from leafwatch.pipeline.model import Model

# Int8 kernels round differently from one runtime to another; garbage is far outside these.
_LEAST_FEATURE_COSINE = 0.97
_PROBABILITY_TOLERANCE = 0.2
_AREA_TOLERANCE = 0.2
_AREA_SLACK = 0.004


def with_known_answer(bundle: Bundle) -> Bundle:
    """The bundle with its test stored in it. Do this last, after every other change."""
    if "known_picture" not in bundle.parts:
        from leafwatch.drawn import draw_leaf

        bundle = bundle.changed(
            {"known_picture": encode_jpeg(draw_leaf(1, "leaf_spot", 0.6, side=256).pixels)}
        )
    features, answer = _answer(bundle, None)
    return bundle.changed({"known_features": features.astype("<f2").tobytes()}, known_answer=answer)


def check_known_answer(bundle: Bundle) -> None:
    """Raise `BundleError` unless the bundle passes its own test here."""
    expected = bundle.manifest.known_answer
    if expected is None:
        raise BundleError("the bundle has no known-answer test")
    known = np.frombuffer(bundle.part("known_features"), "<f2").astype(np.float32)
    features, found = _answer(bundle, known)
    cosine = features @ known / (np.linalg.norm(features) * np.linalg.norm(known) + 1e-9)
    passed = {
        "features": cosine >= _LEAST_FEATURE_COSINE,
        "class probabilities": len(found.probabilities) == len(expected.probabilities)
        and np.allclose(found.probabilities, expected.probabilities, 0, _PROBABILITY_TOLERANCE),
        "leaf mask": _alike(found.leaf_share, expected.leaf_share),
        "lesion mask": _alike(found.lesion_share, expected.lesion_share),
    }
    if wrong := [name for name, right in passed.items() if not right]:
        raise BundleError(f"the model fails its known-answer test here: wrong {', '.join(wrong)}")


def _alike(share: float, expected: float) -> bool:
    return abs(share - expected) <= _AREA_SLACK + _AREA_TOLERANCE * expected


def _answer(bundle: Bundle, known: Floats | None) -> tuple[Floats, KnownAnswer]:
    model = Model(bundle)
    view = model.network.look(Photo(bundle.part("known_picture")).pixels())
    if known is not None and known.shape != view.features.shape:
        raise BundleError("the model fails its known-answer test here: wrong number of features")
    # The head gets the stored features, so that the network's rounding is not counted twice.
    reading = model.judge.read(view if known is None else replace(view, features=known))
    return view.features, KnownAnswer(
        probabilities=tuple(round(float(p), 4) for p in reading.probabilities),
        leaf_share=round(reading.masks.leaf_share, 4),
        lesion_share=round(reading.masks.lesion_share, 4),
    )
