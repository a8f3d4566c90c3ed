"""The pipeline that trainer, verifier, dashboard and node all run."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from leafwatch.arrays import Pixels
from leafwatch.bundle import Bundle
from leafwatch.diagnosis import Box, Diagnosis, Region, Status
from leafwatch.errors import LeafwatchError
from leafwatch.photos import Photo
from leafwatch.pipeline import regions
from leafwatch.pipeline.examination import Examination
from leafwatch.pipeline.judge import Judge
from leafwatch.pipeline.network import Network, View
from leafwatch.pipeline.quality import Fault
from leafwatch.pipeline.readers import finest_side
from leafwatch.pipeline.regions import LEAST_LEAF_PIXELS, MOST_LEAVES_ACROSS, Area
from leafwatch.pipeline.verdict import Judged, judge_frame

_LEAST_SIDE = 48
_HIDDEN_COLOUR = 128

Source = Photo | str | Path | bytes | Pixels


@dataclass(frozen=True)
class _Frame:
    photo: Photo
    ignore: Sequence[Area]


class Model:
    """A loaded bundle. Not safe to share between threads: make one for each."""

    def __init__(self, bundle: Bundle) -> None:
        self.bundle = bundle
        self.manifest = bundle.manifest
        self.network = Network(bundle.part("network"), self.manifest.input)
        self.judge = Judge(bundle, self.network)
        self._crop_side = finest_side(self.manifest)

    def diagnose(
        self, photo: Source, *, leaves_across: float | None = None, ignore: Sequence[Area] = ()
    ) -> Diagnosis:
        """Judge a file, its bytes or an RGB array; an unreadable one raises `PhotoError`.

        `leaves_across` says about how many leaves span the frame's width; left out, the network
        estimates it. Nothing in the `ignore` areas, such as sky or trunk, is judged.
        """
        return self.examine(photo, leaves_across=leaves_across, ignore=ignore).diagnosis

    def examine(
        self, photo: Source, *, leaves_across: float | None = None, ignore: Sequence[Area] = ()
    ) -> Examination:
        """As `diagnose`, keeping what masks, overlays and crops are made from."""
        if leaves_across is not None and not 1 <= leaves_across <= MOST_LEAVES_ACROSS:
            raise LeafwatchError(
                f"leaves across must be from 1 to {MOST_LEAVES_ACROSS}, not {leaves_across:g}"
            )
        frame = _Frame(photo if isinstance(photo, Photo) else Photo(photo), ignore)
        across, judged = self._scan(frame, leaves_across)
        diagnosis = judge_frame(judged, (frame.photo.width, frame.photo.height), across)
        return Examination(frame.photo, diagnosis, tuple(each.reading for each in judged))

    def leaf_view(self, photo: Source) -> View:
        """The view on which a photo of one leaf is classed: what heads are trained on."""
        frame = _Frame(photo if isinstance(photo, Photo) else Photo(photo), ())
        return self._closest(frame, self._look(frame, frame.photo.box))[1]

    def _scan(self, frame: _Frame, across: float | None) -> tuple[float, list[Judged]]:
        photo = frame.photo

        def unusable(reason: str) -> list[Judged]:
            photo.pixels(1 / 8)  # a cut-off file is an error, not a poor picture
            return [Judged(Region(box=photo.box, status=Status.UNUSABLE, reason=reason))]

        if min(photo.width, photo.height) < _LEAST_SIDE:
            return 1, unusable(f"too small: a picture needs {_LEAST_SIDE} pixels each way")
        is_scale_given = across is not None
        if across is None or across < 1.5:
            whole = self._look(frame, photo.box)
            if across or whole.leaves_across <= regions.ONE_VIEW_LEAVES:
                return 1, [self.judge.region(*self._closest(frame, whole), 1)]
            across = whole.leaves_across
            if problem := self.judge.picture_problem(whole):
                return across, unusable(problem)
        if photo.width / across < LEAST_LEAF_PIXELS:
            length = f"each {self.manifest.subject} is about {photo.width / across:.0f} pixels long"
            reason = Fault.FAR.reason(f"{length} and needs {LEAST_LEAF_PIXELS}; move closer")
            return across, unusable(reason)
        boxes = regions.tiles(photo.width, photo.height, across)
        boxes = [box for box in boxes if not _mostly_ignored(frame, box)]
        if not boxes:
            return across, unusable("the ignored areas cover the whole frame")
        tiles = [self.judge.region(box, self._look(frame, box), len(boxes)) for box in boxes]
        # A dark or fogged tile shows no leaf, so only the whole frame can give the real cause.
        # Where the scale was estimated, the whole frame has passed that check already.
        saw_no_leaf = is_scale_given and not any(tile.reading for tile in tiles)
        if saw_no_leaf and (problem := self.judge.picture_problem(self._look(frame, photo.box))):
            return across, unusable(problem)
        return across, tiles

    def _look(self, frame: _Frame, box: Box) -> View:
        pixels = frame.photo.crop(box, self._crop_side)
        if frame.ignore:
            hidden = regions.ignored(
                box, pixels.shape, frame.ignore, frame.photo.width, frame.photo.height
            )
            pixels = np.where(hidden[..., None], np.uint8(_HIDDEN_COLOUR), pixels)
        return self.network.look(pixels)

    def _closest(self, frame: _Frame, whole: View) -> tuple[Box, View]:
        """Crop to a leaf that is small in its frame, before resizing loses its spots."""
        photo = frame.photo
        box = regions.around_leaf(whole.masks, photo.width, photo.height, self.network.side)
        return (box, self._look(frame, box)) if box else (photo.box, whole)


def _mostly_ignored(frame: _Frame, box: Box) -> bool:
    hidden = regions.ignored(box, (16, 16), frame.ignore, frame.photo.width, frame.photo.height)
    return bool(hidden.mean() > 0.6)
