"""The network's features of training photos, as taken and as they might have been."""

import zlib
from collections.abc import Sequence

import numpy as np

from leafwatch.arrays import Floats
from leafwatch.batch import run_all
from leafwatch.photos import shrink
from leafwatch.pipeline.model import Model
from leafwatch_converter.folders import LabelledPhoto
from leafwatch_converter.job import Job
from leafwatch_converter.weather import vary

_VIEWS_IN_ALL = 3000
_MOST_VIEWS = 12


def features_of(job: Job, photos: Sequence[LabelledPhoto], *, varied: bool) -> list[Floats]:
    """Per photo, a row for the view that `diagnose` classes; if `varied`, rows for variations."""
    count = min(_MOST_VIEWS, max(2, _VIEWS_IN_ALL // len(photos))) if varied else 1

    def look(model: Model, photo: LabelledPhoto) -> Floats:
        view = model.leaf_view(photo.path)
        rng = np.random.default_rng(zlib.crc32(view.fitted.tobytes()))
        pixels = shrink(view.pixels, 2 * model.network.side)
        others = [model.network.look(vary(pixels, rng)).features for _ in range(count - 1)]
        return np.stack([view.features, *others])

    new = [photo for photo in photos if len(job.features.get(photo.path, ())) < min(count, 2)]
    found = run_all(job.base, look, new, progress="reading photos")
    job.features.update(zip((photo.path for photo in new), found, strict=True))
    return [job.features[photo.path][: None if varied else 1] for photo in photos]
