"""Scikit-learn classifiers that read a bundle's features."""

from pathlib import Path
from typing import Any

import numpy as np

from leafwatch.arrays import Floats
from leafwatch.errors import LeafwatchError
from leafwatch_converter.importing.options import Options
from leafwatch_converter.importing.source import Source, explained
from leafwatch_converter.tflite.estimators import estimator_to_tflite

_HARMLESS = (
    "numpy.dtype",
    "sklearn.feature_selection._univariate_selection.",
    "sklearn.metrics._dist_metrics.",
    "sklearn.metrics._scorer.",
    "sklearn.neighbors._ball_tree.",
    "sklearn.neighbors._kd_tree.",
)
"""What the supported estimators hold beyond the types that skops trusts by itself."""


def load_skops(file: Path, options: Options) -> Any:
    import skops.io

    with explained(f"{file} is cut off, or is not a skops file"):
        unknown = skops.io.get_untrusted_types(file=file)
        foreign = [name for name in unknown if not name.startswith(_HARMLESS)]
        if foreign and not options.allow_pickle:
            raise LeafwatchError(
                f"{file} holds {', '.join(foreign)}, which no supported estimator needs and which "
                "may run code when loaded: add --allow-pickle if you trust it"
            )
        return skops.io.load(file, trusted=unknown)


def open_estimator(estimator: Any) -> Source:
    """Its output is 1 for the class that `predict` gives, and 0 for the others."""
    with explained("the scikit-learn model cannot be converted"):
        content = estimator_to_tflite(estimator)
    classes = np.asarray(estimator.classes_)

    def run(features: Floats) -> Floats:
        if len(features) != estimator.n_features_in_:
            raise LeafwatchError(
                f"the scikit-learn model takes {estimator.n_features_in_} features, but the bundle "
                f"gives {len(features)}: fit it on what `leafwatch features` exports"
            )
        return np.asarray(classes == estimator.predict(features[None])[0], np.float32)

    named = classes.dtype.kind in "OU"
    return Source(
        run=run, lower=lambda: content, layout=None, labels=classes.tolist() if named else None
    )
