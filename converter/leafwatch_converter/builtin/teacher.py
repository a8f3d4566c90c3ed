"""A large teacher, DINOv2: its cached view of each photo, and the leaf masks it labels."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from tqdm import tqdm

from leafwatch.arrays import Floats, Pixels
from leafwatch_converter.network.hardware import DEVICE, HALF

TEACHER = "facebook/dinov2-small"
GRID = 16
_SIDE = 224
_FROM_MIDDLE = np.hypot(*(np.indices((GRID, GRID)) - (GRID - 1) / 2)).ravel()
_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)


class Teacher:
    """Patch descriptions of the photos under `data`, computed once and kept under `cache`."""

    def __init__(self, data: Path, cache: Path) -> None:
        self._data = data
        self._cache = cache / "teacher"

    def study(self, photos: Sequence[Path]) -> None:
        """Run the teacher on the photos that it has not seen."""
        new = [photo for photo in photos if not self._file(photo).exists()]
        if not new:
            return
        from transformers import AutoModel

        precision = torch.bfloat16 if HALF else torch.float32
        model = AutoModel.from_pretrained(TEACHER).to(DEVICE, precision).eval()
        for photo in tqdm(new, desc="teacher"):
            pixels = cv2.resize(read_rgb(photo), (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
            scaled = (pixels.astype(np.float32) / 255 - _MEAN) / _DEVIATION
            with torch.inference_mode():
                picture = torch.from_numpy(scaled).permute(2, 0, 1)[None]
                seen = model(pixel_values=picture.to(DEVICE, precision))
            self._file(photo).parent.mkdir(parents=True, exist_ok=True)
            np.save(self._file(photo), seen.last_hidden_state[0].half().cpu().numpy())

    def patches(self, photo: Path) -> Floats:
        """The photo's GRID x GRID patch descriptions, one a row."""
        return np.asarray(np.load(self._file(photo))[1:], np.float32)

    def _file(self, photo: Path) -> Path:
        return self._cache / photo.relative_to(self._data).with_suffix(".npy")


def read_rgb(photo: Path) -> Pixels:
    """A photo of the public sets, which are all plain upright JPEG files."""
    return np.asarray(cv2.imread(str(photo), cv2.IMREAD_COLOR_RGB), np.uint8)


def on_grid(mask: Pixels) -> NDArray[np.int8]:
    """Per patch of a 0-255 mask: 1 inside, 0 outside, -1 on the edge."""
    share = cv2.resize(mask, (GRID, GRID), interpolation=cv2.INTER_AREA).ravel()
    return np.where(share > 150, 1, np.where(share < 40, 0, -1)).astype(np.int8)


def leaf_by_lesions(lesions: Pixels) -> NDArray[np.int8]:
    """Patch labels where only lesions are drawn: they lie on leaf, and corners mostly do not."""
    return np.where(on_grid(lesions) != 0, 1, np.where(_FROM_MIDDLE > 9, 0, -1)).astype(np.int8)


def fruit_by_colour(pixels: Pixels) -> NDArray[np.int8]:
    """Patch labels for a red fruit photographed in the middle of green foliage."""
    patches = cv2.resize(pixels, (GRID, GRID), interpolation=cv2.INTER_AREA)
    redness = cv2.cvtColor(patches, cv2.COLOR_RGB2LAB)[..., 1].ravel() - 128.0
    fruit = (_FROM_MIDDLE < 2.5) | (redness > 18)
    background = (redness < -7) | ((_FROM_MIDDLE > 8) & (redness < 5))
    return np.where(fruit, 1, np.where(background, 0, -1)).astype(np.int8)


def fit_probe(patches: Sequence[Floats], labels: Sequence[NDArray[np.int8]]) -> LogisticRegression:
    """A linear rule that tells subject patches from background; label -1 is left out."""
    rows, answers = np.concatenate(patches), np.concatenate(labels)
    known = np.random.default_rng(0).permutation(np.flatnonzero(answers >= 0))[:20_000]
    probe = LogisticRegression(C=0.003, class_weight="balanced", max_iter=200)
    return probe.fit(rows[known], answers[known])


def soft_mask(probe: LogisticRegression, patches: Floats, pixels: Pixels) -> Pixels:
    """The probe's 0-255 subject mask at the photo's size, accurate to about a patch."""
    logits = probe.decision_function(patches).reshape(GRID, GRID).astype(np.float32)
    size = pixels.shape[1], pixels.shape[0]
    smooth = cv2.resize(cv2.GaussianBlur(logits, (3, 3), 0.6), size, interpolation=cv2.INTER_CUBIC)
    return np.asarray(255 / (1 + np.exp(-np.clip(2 * smooth, -20, 20))), np.uint8)


def cut_from_paper(soft: Pixels, pixels: Pixels, *, twigs: bool) -> Pixels:
    """Sharpen a soft mask by colour, for a leaf that lies on a plain background.

    The probe does not take `twigs` or dead, rolled leaves for leaves, so colour alone finds those.
    """
    colours = cv2.cvtColor(cv2.GaussianBlur(pixels, (3, 3), 0), cv2.COLOR_RGB2LAB)
    near = (cv2.dilate(soft, np.ones((15, 15), np.uint8)) > 128) | twigs
    core = cv2.erode(soft, np.ones((15, 15), np.uint8)) > 245
    paper = soft < 100
    if near.sum() < 50 or paper.sum() < 50:
        return soft
    # Lightness counts for less than hue, so that the leaf's shadow stays with the paper.
    weighted = colours.astype(np.float32) * np.array([0.5 if twigs else 0.3, 1, 1], np.float32)
    distance = np.linalg.norm(weighted - np.median(weighted[paper], axis=0), axis=2)
    distance_bytes = np.clip(distance * 4, 0, 255).astype(np.uint8)
    around = (cv2.dilate(soft, np.ones((41, 41), np.uint8)) > 128) | twigs
    split, _ = cv2.threshold(distance_bytes[around], 0, 255, cv2.THRESH_OTSU)
    found = ((distance_bytes > split) & near).astype(np.uint8) * 255
    if found[core].size and found[core].mean() > 128:
        found[core] = 255
    outlines, _ = cv2.findContours(found, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    largest = max(map(cv2.contourArea, outlines), default=0)
    filled = np.zeros_like(soft)
    kept = [outline for outline in outlines if cv2.contourArea(outline) > 0.05 * largest]
    cv2.drawContours(filled, kept, -1, (255,), cv2.FILLED)
    return filled
