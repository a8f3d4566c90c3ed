"""The public photo sets as training examples, with model-labelled masks where people drew none."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path

import cv2
import numpy as np
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression

from leafwatch.arrays import Pixels
from leafwatch_converter.builtin import teacher
from leafwatch_converter.builtin.teacher import GRID, Teacher, read_rgb
from leafwatch_converter.network.examples import TEACHER_CHANNELS, Corpus, Example
from leafwatch_converter.network.outlines import strange_leaves
from leafwatch_converter.network.transplant import healed

OPEN_SETS = ("lesions-coffee", "lesions-field", "guava", "pomegranate-leaf", "pomegranate-fruit")
SPECIES = (*OPEN_SETS, "mango", "apple")
_STRANGE_LEAVES = 600
_STRANGE_SHARE = 0.05

UNSPOTTED = frozenset({"powdery_mildew", "sooty_mould", "cutting_weevil", "die_back", "canker"})
"""Classes whose damage is a coating, a cut or a whole dead leaf, which lesion masks do not see."""


@dataclass(frozen=True)
class PublicSets:
    """The sets under `data`, laid out as <set>/<split>/<class>/."""

    data: Path
    cache: Path
    open_only: bool
    """Whether to leave out every photo whose licence is restricted or unconfirmed."""

    def photos(self, name: str, split: str) -> list[Path]:
        found = sorted((self.data / name / split).glob("*/*"))
        found = [photo for photo in found if photo.parent.name != "masks"]
        if self.open_only and name == "guava":
            return [photo for photo in found if self._outline_file(photo).exists()]
        return found

    def pictures(self, name: str, split: str) -> list[Pixels]:
        return [read_rgb(photo) for photo in self.photos(name, split)]

    def labels(self, name: str) -> list[str]:
        folders = sorted(folder.name for folder in (self.data / name / "train").iterdir())
        return [] if name.startswith("lesions-") else folders

    def corpus(self, split: str, shares: dict[str, float]) -> Corpus:
        """The named sets, each drawn from by its share, with its classes about balanced."""
        groups: list[list[Example]] = []
        weights: list[float] = []
        for name, share in shares.items():
            by_class = defaultdict(list)
            for example in self.examples(name, split):
                by_class[example.label].append(example)
                if twin := healed(example):
                    by_class[example.label - 1].append(twin)
            pull = [len(group) ** 0.5 * _pull(group[0]) for group in by_class.values()]
            groups += by_class.values()
            weights += [share * part / sum(pull) for part in pull]
        healthy = [e for group in groups for e in group if e.cut_out and e.diseased == 0]
        groups.append(strange_leaves(healthy, _STRANGE_LEAVES, SPECIES.index("lesions-field") + 1))
        weights.append(_STRANGE_SHARE)
        classes = [0, *(len(self.labels(name)) for name in SPECIES)]
        canopies, non_leaves = (self.pictures(name, "train") for name in ("canopy", "not-a-leaf"))
        return Corpus(groups, weights, classes, canopies, non_leaves)

    def examples(self, name: str, split: str) -> Iterator[Example]:
        photos, labels = self.photos(name, split), self.labels(name)
        self._teacher.study(photos)
        for photo in photos:
            pixels, patches = read_rgb(photo), self._teacher.patches(photo)
            taught = (patches - self._compression.mean_) @ self._compression.components_.T / 3
            example = Example(
                pixels,
                SPECIES.index(name) + 1,
                taught=taught.reshape(GRID, GRID, TEACHER_CHANNELS).astype(np.float32),
                leaf=self._drawn_leaf(name, photo),
            )
            if example.leaf is not None:
                example = replace(example, cut_out=True)
            else:
                leaf = teacher.soft_mask(
                    self._probe(fruit=name == "pomegranate-fruit"), patches, pixels
                )
                if name == "mango":
                    twigs = photo.parent.name in ("cutting_weevil", "die_back")
                    leaf = teacher.cut_from_paper(leaf, pixels, twigs=twigs)
                example = replace(
                    example,
                    leaf=leaf,
                    cut_out=name == "mango" and bool(np.count_nonzero(leaf) > 200),
                )
            yield _with_labels(example, photo, labels)

    @cached_property
    def _teacher(self) -> Teacher:
        return Teacher(self.data, self.cache)

    def _open_sample(self, name: str, count: int) -> list[Path]:
        photos = replace(self, open_only=True).photos(name, "train")
        self._teacher.study(photos)
        return photos[:: max(1, len(photos) // count)]

    @cached_property
    def _compression(self) -> PCA:
        photos = [photo for name in OPEN_SETS for photo in self._open_sample(name, 60)]
        patches = np.concatenate([self._teacher.patches(photo)[::3] for photo in photos])
        return PCA(TEACHER_CHANNELS, random_state=0).fit(patches)

    @lru_cache  # noqa: B019 (a few instances, which live as long as the process)
    def _probe(self, *, fruit: bool) -> LogisticRegression:
        """Learn what the subject is: a fruit from its colour, a leaf from drawn outlines."""
        known = {}
        if fruit:
            for photo in self._open_sample("pomegranate-fruit", 300):
                known[photo] = teacher.fruit_by_colour(read_rgb(photo))
        else:
            for photo in self._open_sample("lesions-field", 200):
                known[photo] = teacher.leaf_by_lesions(_mask(photo, 2))
            for name, count in (("lesions-coffee", 60), ("guava", 200), ("pomegranate-leaf", 20)):
                for photo in self._open_sample(name, count):
                    leaf = self._drawn_leaf(name, photo)
                    assert leaf is not None
                    known[photo] = teacher.on_grid(leaf)
        return teacher.fit_probe(
            [self._teacher.patches(photo) for photo in known], list(known.values())
        )

    def _outline_file(self, photo: Path) -> Path:
        return self.data / "guava" / "outlines" / f"{photo.stem}.png"

    def _drawn_leaf(self, name: str, photo: Path) -> Pixels | None:
        """The leaf's outline, where people drew it or a black background gives it."""
        if name == "lesions-coffee":
            return _mask(photo, 1)
        if name == "pomegranate-leaf":
            lit = (read_rgb(photo).max(axis=2) > 24).astype(np.uint8) * 255
            return np.asarray(cv2.medianBlur(lit, 3), np.uint8)
        if name == "guava" and self._outline_file(photo).exists():
            return _at_least(self._outline_file(photo), 1)
        return None


def _pull(example: Example) -> float:
    """Healthy is one class against many diseases; painted-out lesions count for less."""
    if example.diseased or example.lesions_exact:
        return 1
    return 0.5 if example.taught is None else 1.6


def _with_labels(example: Example, photo: Path, labels: Sequence[str]) -> Example:
    folder = photo.parent.name
    if not labels:
        lesions = _mask(photo, 2)
        assert example.leaf is not None
        leaf = np.maximum(example.leaf, lesions)
        return replace(
            example, leaf=leaf, lesions=lesions, lesions_exact=True, diseased=float(lesions.any())
        )
    example = replace(example, label=labels.index(folder))
    if folder == "healthy":
        return replace(example, diseased=0, lesions=np.zeros(example.pixels.shape[:2], np.uint8))
    return replace(example, diseased=1, spotted=folder not in UNSPOTTED)


def _mask(photo: Path, level: int) -> Pixels:
    return _at_least(photo.parent.with_name("masks") / f"{photo.stem}.png", level)


def _at_least(mask_file: Path, level: int) -> Pixels:
    values = np.asarray(cv2.imread(str(mask_file), cv2.IMREAD_GRAYSCALE))
    return (values >= level).astype(np.uint8) * np.uint8(255)
