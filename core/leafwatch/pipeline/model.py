"""The pipeline that trainer, verifier, dashboard and node all run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from leafwatch.arrays import Pixels
from leafwatch.bundle import Bundle
from leafwatch.bundle.manifest import LinearHead
from leafwatch.diagnosis import Box, Diagnosis, Region, Status
from leafwatch.errors import BundleError, LeafwatchError
from leafwatch.photos import Photo
from leafwatch.pipeline import quality, regions
from leafwatch.pipeline.examination import Examination
from leafwatch.pipeline.network import Gate, Linear, Network, Reading, View, decode_matrix
from leafwatch.pipeline.readers import finest_side, load_reader
from leafwatch.pipeline.regions import LEAST_LEAF_PIXELS, MOST_LEAVES_ACROSS, Area
from leafwatch.pipeline.verdict import Evidence, judge_frame, judge_region

_LEAST_SIDE = 48
_LEAST_LEAF_SHARE = 0.002
_LEAST_TILE_SHARE = 0.06
_WELL_KNOWN = 0.9
_BLURRED = 0.5
_CLEAR = 0.85
_ONE_VIEW_LEAVES = 2.3
"""Up to this many leaves across, by the network's estimate, a frame is judged in one view."""
_ESTIMATE_SHARE = 0.77
"""The estimate runs high, and tiles that are too small judge the foliage behind the leaves."""
_TOO_MANY_IN_VIEW = 4.0
_TOO_MANY_IN_TILE = 1.7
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
        self._gate = Gate.from_bytes(bundle.part("gate"), self.network.feature_count)
        self._focus = Linear(decode_matrix(bundle.part("focus"), self.network.feature_count))
        self._crop_side = finest_side(self.manifest)
        self._reader = load_reader(bundle, self.network.feature_count)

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
        across, results = self._scan(frame, leaves_across)
        judged, readings = zip(*results, strict=True)
        shares = [reading.masks.leaf_share if reading else 0 for reading in readings]
        size = frame.photo.width, frame.photo.height
        return Examination(frame.photo, judge_frame(judged, shares, size, across), readings)

    def leaf_view(self, photo: Source) -> View:
        """The view on which a photo of one leaf is classed: what heads are trained on."""
        frame = _Frame(photo if isinstance(photo, Photo) else Photo(photo), ())
        return self._closest(frame, self._look(frame, frame.photo.box))[1]

    def read(self, view: View) -> Reading:
        """The classifier's probabilities and masks, with no check on what the view shows."""
        reading = self._reader(view)
        if reading.probabilities.shape != (len(self.manifest.labels),):
            raise BundleError(
                f"the model gives {reading.probabilities.size} scores "
                f"for {len(self.manifest.labels)} labels"
            )
        if not np.isfinite(reading.probabilities).all():
            raise BundleError("the model gives scores that are not numbers")
        return reading

    def _scan(
        self, frame: _Frame, across: float | None
    ) -> tuple[float, list[tuple[Region, Reading | None]]]:
        photo = frame.photo

        def unusable(reason: str) -> list[tuple[Region, Reading | None]]:
            photo.pixels(1 / 8)  # a cut-off file is an error, not a poor picture
            return [(Region(box=photo.box, status=Status.UNUSABLE, reason=reason), None)]

        if min(photo.width, photo.height) < _LEAST_SIDE:
            return 1, unusable(f"too small: a picture needs {_LEAST_SIDE} pixels each way")
        tile_share = 1.0
        if across is None or across < 1.5:
            whole = self._look(frame, photo.box)
            if across or whole.leaves_across <= _ONE_VIEW_LEAVES:
                return 1, [self._judge(*self._closest(frame, whole), 1)]
            across, tile_share = whole.leaves_across, _ESTIMATE_SHARE
            if problem := self._picture_problem(whole):
                return across, unusable(problem)
        if photo.width / across < LEAST_LEAF_PIXELS:
            return across, unusable(
                f"too far: each {self.manifest.subject} is about {photo.width / across:.0f} pixels "
                f"long and needs {LEAST_LEAF_PIXELS}; move closer"
            )
        boxes = regions.tiles(photo.width, photo.height, across * tile_share)
        boxes = [box for box in boxes if not _mostly_ignored(frame, box)]
        if not boxes:
            return across, unusable("the ignored areas cover the whole frame")
        return across, [self._judge(box, self._look(frame, box), len(boxes)) for box in boxes]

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

    def _picture_problem(self, view: View) -> str | None:
        problem = quality.light_problem(view.fitted)
        if not problem and self._focus(view.features)[-1] > _BLURRED:
            return "blurred: clean the lens, check the focus and hold the camera still"
        return problem

    def _read_twice_if_close(self, view: View) -> Reading:
        """Average a close call with the picture upside down; an imported model is left as it is."""
        reading = self.read(view)
        if reading.probabilities.max() >= _CLEAR or self.manifest.classifier != LinearHead():
            return reading
        turned = self.read(self.network.look(np.ascontiguousarray(view.fitted[::-1, ::-1])))
        return replace(reading, probabilities=(reading.probabilities + turned.probabilities) / 2)

    def _judge(self, box: Box, view: View, region_count: int) -> tuple[Region, Reading | None]:
        limits, subject = self.manifest.thresholds, self.manifest.subject
        known, other_plant, no_plant = self._gate.kinds(view.features)
        # A grower's own crop may be something that the mask misses, but that the gate knows well.
        least_alone = _LEAST_LEAF_SHARE if known < _WELL_KNOWN else 0
        least_leaf = least_alone if region_count == 1 else _LEAST_TILE_SHARE
        leafless = no_plant > limits.no_leaf or view.masks.leaf_share < least_leaf
        problem = None
        # Sky and unfocused background between the leaves are no fault of a tiled frame.
        if region_count == 1 or not leafless:
            problem = self._picture_problem(view)
        if not (problem or leafless):
            problem = quality.glare_problem(view.fitted, view.masks.covered)
        most_across = _TOO_MANY_IN_VIEW if region_count == 1 else _TOO_MANY_IN_TILE
        if not problem and view.leaves_across > most_across:
            problem = f"too far: about {view.leaves_across:.0f} leaves span the view; move closer"
        if problem:
            return Region(box=box, status=Status.UNUSABLE, reason=problem), None
        if leafless:
            return Region(box=box, status=Status.NO_LEAF, reason=f"no {subject} was found"), None
        reading = self._read_twice_if_close(view)
        familiar = (
            other_plant <= limits.other_plant
            and self._gate.likeness(view.features) >= limits.likeness
        )
        evidence = Evidence(reading.probabilities, reading.masks, bool(familiar))
        region = judge_region(box, evidence, self.manifest, region_count)
        if region_count > 1:
            reading = replace(reading, masks=reading.masks.slimmed())
        return region, reading


def _mostly_ignored(frame: _Frame, box: Box) -> bool:
    hidden = regions.ignored(box, (16, 16), frame.ignore, frame.photo.width, frame.photo.height)
    return bool(hidden.mean() > 0.6)
