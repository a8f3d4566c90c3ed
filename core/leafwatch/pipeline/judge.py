"""Take one view through the checks, in order: picture quality, the gate, then the classifier."""

from dataclasses import replace

import numpy as np

from leafwatch.bundle import Bundle
from leafwatch.bundle.manifest import LinearHead
from leafwatch.diagnosis import Box, Region, Status
from leafwatch.errors import BundleError
from leafwatch.pipeline import quality
from leafwatch.pipeline.network import Gate, Linear, Network, Reading, View, decode_matrix
from leafwatch.pipeline.quality import Fault
from leafwatch.pipeline.readers import load_reader
from leafwatch.pipeline.regions import ONE_VIEW_LEAVES
from leafwatch.pipeline.verdict import Judged, judge_region, shows_disease

_LEAST_LEAF_SHARE = 0.002
_LEAST_TILE_SHARE = 0.06
_WELL_KNOWN = 0.9
_BLURRED = 0.5
_CLEAR = 0.85
_TOO_MANY_IN_VIEW = 4.0


class Judge:
    """Everything in a bundle that reads what its network saw."""

    def __init__(self, bundle: Bundle, network: Network) -> None:
        self._manifest, self._network = bundle.manifest, network
        self._gate = Gate.from_bytes(bundle.part("gate"), network.feature_count)
        self._focus = Linear(decode_matrix(bundle.part("focus"), network.feature_count))
        self._reader = load_reader(bundle, network.feature_count)

    def region(self, box: Box, view: View, region_count: int) -> Judged:
        """Judge one of a frame's `region_count` regions."""
        limits, alone = self._manifest.thresholds, region_count == 1
        known, _, no_plant = self._gate.kinds(view.features)
        # A grower's own crop may be something that the mask misses, but that the gate knows well.
        least_alone = _LEAST_LEAF_SHARE if known < _WELL_KNOWN else 0
        least_leaf = least_alone if alone else _LEAST_TILE_SHARE
        leafless = no_plant > limits.no_leaf or view.masks.leaf_share < least_leaf
        if problem := self._problem(view, alone=alone, leafless=leafless):
            # Too poor a tile to name a disease from can still show that its frame is not clean.
            suspect = not (alone or leafless) and shows_disease(
                self.read(view), self._manifest, region_count, self._is_familiar(view)
            )
            return Judged(Region(box=box, status=Status.UNUSABLE, reason=problem), suspect=suspect)
        if leafless:
            reason = f"no {self._manifest.subject} was found"
            return Judged(Region(box=box, status=Status.NO_LEAF, reason=reason))
        familiar, reading = self._is_familiar(view), self.read(view)
        if reading.masks is view.masks:
            reading = replace(reading, masks=self._network.finer_masks(view))
        if familiar and self._is_close_call(reading, alone=alone):
            turned = self.read(self._network.look(view.upside_down()))
            mean = (reading.probabilities + turned.probabilities) / 2
            reading = replace(reading, probabilities=mean)
        judged = judge_region(box, reading, self._manifest, region_count, familiar)
        slim = reading if alone else replace(reading, masks=reading.masks.slimmed())
        return replace(judged, reading=slim)

    def read(self, view: View) -> Reading:
        """The classifier's probabilities and masks, with no check on what the view shows."""
        reading, labels = self._reader(view), self._manifest.labels
        if reading.probabilities.shape != (len(labels),):
            raise BundleError(
                f"the model gives {reading.probabilities.size} scores for {len(labels)} labels"
            )
        if not np.isfinite(reading.probabilities).all():
            raise BundleError("the model gives scores that are not numbers")
        return reading

    def picture_problem(self, view: View) -> str | None:
        """What is wrong with the light or the focus, whatever the view shows."""
        problem = quality.light_problem(view.fitted)
        if not problem and self._focus(view.features)[-1] > _BLURRED:
            return Fault.BLURRED.reason("clean the lens, check the focus and hold the camera still")
        return problem

    def _problem(self, view: View, *, alone: bool, leafless: bool) -> str | None:
        far = view.leaves_across > (_TOO_MANY_IN_VIEW if alone else ONE_VIEW_LEAVES)
        # Sky and unfocused background between the leaves are no fault of a tiled frame.
        if (alone or far or not leafless) and (problem := self.picture_problem(view)):
            return problem
        if not leafless and (problem := quality.glare_problem(view.fitted, view.masks.covered)):
            return problem
        if far:
            where = "the view" if alone else "a tile that should hold one"
            remedy = "move closer" if alone else "move closer, or give more leaves across"
            return Fault.FAR.reason(f"about {view.leaves_across:.0f} leaves span {where}; {remedy}")
        return None

    def _is_familiar(self, view: View) -> bool:
        return self._gate.accepts(view.features, self._manifest.thresholds)

    def _is_close_call(self, reading: Reading, *, alone: bool) -> bool:
        """An imported model is left as it is, and for a tile only health is worth a second pass."""
        if self._manifest.classifier != LinearHead():
            return False
        if alone:
            return bool(reading.probabilities.max() < _CLEAR)
        healthy = reading.probabilities[self._manifest.labels.index(self._manifest.healthy)]
        return bool(1 - _CLEAR < healthy < _CLEAR)
