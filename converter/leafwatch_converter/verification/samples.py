"""Divide the user's photos into those that calibrate and those that verify, and look at them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice

import cv2
import numpy as np

from leafwatch.arrays import Pixels
from leafwatch.bundle import Bundle
from leafwatch.bundle.manifest import PictureClassifier
from leafwatch.errors import LeafwatchError
from leafwatch.photos import Photo, shrink
from leafwatch.pipeline.masks import LESION
from leafwatch.pipeline.model import Model
from leafwatch.pipeline.network import View
from leafwatch.pipeline.readers import finest_side
from leafwatch_converter.folders import LabelledPhoto, fold, read_mask
from leafwatch_converter.splits import Split, folds, hold_out, named_split, with_groups
from leafwatch_converter.weather import weather

LEAST_PHOTOS = 12
MOST_PHOTOS = 600
LEAST_CHECKS = 200
"""With fewer views, a point of accuracy could not be measured."""
_RANGE_PHOTOS, _RANGE_VIEWS = 48, 96
_WEATHER = 0.5
_LEAST_CONTRAST = 3


@dataclass(frozen=True)
class Sample:
    view: View
    label: int | None
    """The place of the photo's folder among the model's classes."""
    lesions: Pixels | None
    """1 where the photo's mask marks a lesion."""


@dataclass(frozen=True)
class Samples:
    calibration: list[Sample]
    """One for each photo."""
    ranges: list[Sample]
    """Some of those, and the same in other weather: int8 must span both."""
    verification: list[Sample]
    """The other photos, then augmented views of them if they are few."""


def divide(photos: Sequence[LabelledPhoto]) -> Split:
    """Photos to calibrate on and photos to verify on, no copy of one among the other."""
    if len(photos) < LEAST_PHOTOS:
        raise LeafwatchError(
            f"too few photos: {len(photos)}. Calibrating and verifying need at least "
            f"{LEAST_PHOTOS} different ones, and 100 or more do better"
        )
    chosen = [p for p in with_groups(_mixed(photos)[:MOST_PHOTOS]) if not _is_blank(p)]
    if (different := _different(chosen)) < LEAST_PHOTOS:
        raise LeafwatchError(
            f"the photos are too alike: without copies and blank ones, {different} of "
            f"{len(photos)} are left. Give at least {LEAST_PHOTOS} different ones, of every class"
        )
    for split in (*([hold_out(chosen)] if named_split(chosen) else []), folds(chosen, 2)[0]):
        if min(map(_different, split)) >= LEAST_PHOTOS // 3:
            return split
    # Classes of one photo each have all fallen on one side.
    even = set(sorted({photo.group for photo in chosen})[::2])
    return [p for p in chosen if p.group in even], [p for p in chosen if p.group not in even]


def look_at(split: Split, bundle: Bundle, *, whole: bool) -> Samples:
    """As the node would; or each photo `whole`, so that its mask lines up."""
    model, side = Model(bundle), finest_side(bundle.manifest)
    places = {fold(label): place for place, label in enumerate(bundle.manifest.labels)}
    pixels_suffice = not whole and isinstance(bundle.manifest.classifier, PictureClassifier)
    rng = np.random.default_rng(0)

    def sample(labelled: LabelledPhoto) -> Sample:
        photo, lesions = Photo(labelled.path), None
        view = model.network.look(photo.crop(photo.box, side)) if whole else model.leaf_view(photo)
        pixels = shrink(view.pixels, 4 * side).copy()  # not a slice that pins a whole photo
        if whole and labelled.mask:
            mask = read_mask(labelled.mask, (photo.width, photo.height))
            mask = np.asarray(
                cv2.resize(mask, pixels.shape[1::-1], interpolation=cv2.INTER_NEAREST)
            )
            lesions = (mask == LESION).view(np.uint8)
        return Sample(replace(view, pixels=pixels), places.get(fold(labelled.label or "")), lesions)

    def varied(original: Sample) -> Sample:
        flip = int(rng.integers(-1, 2))
        pixels = weather(np.asarray(cv2.flip(original.view.pixels, flip)), rng, _WEATHER)
        lesions = original.lesions
        lesions = None if lesions is None else np.asarray(cv2.flip(lesions, flip))
        if pixels_suffice:
            return Sample(replace(original.view, pixels=pixels), original.label, lesions)
        return Sample(model.network.look(pixels), original.label, lesions)

    def filled(samples: list[Sample], count: int) -> list[Sample]:
        return samples + list(map(varied, islice(cycle(samples), max(0, count - len(samples)))))

    calibration, verification = (list(map(sample, photos)) for photos in split)
    ranges = calibration[:_RANGE_PHOTOS]
    return Samples(calibration, filled(ranges, _RANGE_VIEWS), filled(verification, LEAST_CHECKS))


def _mixed(photos: Sequence[LabelledPhoto]) -> list[LabelledPhoto]:
    """Shuffled so that any first few come evenly from every class and split."""
    turns: Counter[tuple[str | None, str | None]] = Counter()

    def turn(photo: LabelledPhoto) -> int:
        turns[photo.split, photo.label] += 1
        return turns[photo.split, photo.label]

    order = np.random.default_rng(0).permutation(len(photos))
    return sorted((photos[place] for place in order), key=turn)


def _different(photos: Sequence[LabelledPhoto]) -> int:
    return len({photo.group for photo in photos})


def _is_blank(photo: LabelledPhoto) -> bool:
    return bool(Photo(photo.path).thumbnail(32).std(axis=(0, 1)).max() < _LEAST_CONTRAST)
