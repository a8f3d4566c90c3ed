"""Divide photos for training and checking, with near-duplicates always on one side."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import cv2
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from leafwatch.arrays import Floats
from leafwatch.errors import LeafwatchError, PhotoError
from leafwatch.photos import Photo, resize
from leafwatch_converter.folders import LabelledPhoto

_THUMBNAIL = 32
_SAME_PICTURE = 0.93
_BLOCK = 1024

Split = tuple[list[LabelledPhoto], list[LabelledPhoto]]
"""Photos to train on, and photos to check on."""


def with_groups(photos: Sequence[LabelledPhoto]) -> list[LabelledPhoto]:
    """Give one group to copies, be they resized, re-exposed, mirrored or turned.

    This reads every photo, and names all that cannot be read in one error.
    """
    with ThreadPoolExecutor(4) as pool:
        read = list(pool.map(_fingerprint, photos))
    if problems := [problem for problem in read if isinstance(problem, str)]:
        more = [f"and {len(problems) - 10} more"] if len(problems) > 10 else []
        raise LeafwatchError(
            "\n  ".join(["remove or replace what cannot be read:", *problems[:10], *more])
        )
    prints = np.array(read)
    flat = prints.reshape(len(prints), -1)
    pairs = []
    for start in range(0, len(prints), _BLOCK):
        block = prints[start : start + _BLOCK]
        for view in (block, block[:, ::-1]):
            for turns in range(4):
                alike = np.rot90(view, turns, (1, 2)).reshape(len(block), -1) @ flat[start:].T
                pairs.append(np.argwhere(alike > _SAME_PICTURE) + start)
    ends = np.concatenate(pairs).T
    _, groups = connected_components(coo_array((np.ones(ends.shape[1]), ends), (len(prints),) * 2))
    return [replace(photo, group=int(group)) for photo, group in zip(photos, groups, strict=True)]


def _fingerprint(photo: LabelledPhoto) -> Floats | str:
    try:
        small = resize(Photo(photo.path).thumbnail(4 * _THUMBNAIL), _THUMBNAIL, _THUMBNAIL)
    except PhotoError as error:
        return f"{photo.path}: {error}"
    grey = cv2.cvtColor(small, cv2.COLOR_RGB2GRAY).astype(np.float32)
    # Without the broad shading, two different leaves in the middle of a sheet are not alike.
    detail = grey - cv2.GaussianBlur(grey, (0, 0), 1.5)
    return np.asarray(detail / (np.linalg.norm(detail) + 1e-6), np.float32)


def fold_numbers(photos: Sequence[LabelledPhoto], count: int) -> list[int]:
    """Each photo's fold: whole groups, largest first, go where their class has the fewest."""
    members = defaultdict(list)
    for photo in photos:
        members[photo.group].append(photo)
    groups = np.random.default_rng(0).permutation(list(members)).tolist()
    sizes: Counter[tuple[str | None, int]] = Counter()
    fold_of = {}
    for group in sorted(groups, key=lambda group: -len(members[group])):
        label = members[group][0].label
        # Ties go to the last fold, so that the first, which `hold_out` keeps back, is the smallest.
        fold_of[group] = min(reversed(range(count)), key=lambda fold: sizes[label, fold])
        sizes.update((photo.label, fold_of[group]) for photo in members[group])
    return [fold_of[photo.group] for photo in photos]


def folds(photos: Sequence[LabelledPhoto], count: int) -> list[Split]:
    """Grouped cross-validation folds with the classes in proportion."""
    numbered = list(zip(photos, fold_numbers(photos, count), strict=True))
    return [
        ([p for p, n in numbered if n != fold], [p for p, n in numbered if n == fold])
        for fold in range(count)
    ]


def named_split(photos: Sequence[LabelledPhoto]) -> list[LabelledPhoto]:
    """The folder's own `test` split, or else its `val` split; empty where it has neither."""
    test, val = ([photo for photo in photos if photo.split == name] for name in ("test", "val"))
    return test or val


def hold_out(photos: Sequence[LabelledPhoto]) -> Split:
    """Keep back the named split, or else a fifth; no copy of those photos is trained on."""
    held = named_split(photos)
    if len(held) in (0, len(photos)):
        return folds([replace(photo, split=None) for photo in photos], 5)[0]
    groups = {photo.group for photo in held}
    return [photo for photo in photos if photo.group not in groups], held
