"""Healthy leaves of no known species, cut from the few species at hand.

Without them a toothed margin passes for insect damage, a compound leaf for no leaf at all, and
any long green leaf for mango.
"""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator

from leafwatch.arrays import Pixels
from leafwatch_converter.network.examples import Example

_LENGTH = 256
_BOARD = 384


def strange_leaves(cut_outs: Sequence[Example], count: int, species: int) -> list[Example]:
    """Toothed, lobed and compound leaves on a plain ground."""
    rng = np.random.default_rng(0)
    made = []
    for index in rng.integers(len(cut_outs), size=count):
        blade = _toothed(_laid_flat(cut_outs[index], rng), rng)
        board = np.zeros((_BOARD, _BOARD, 4), np.uint8)
        board[..., :3] = np.clip(rng.uniform(20, 240) + rng.normal(0, 8, 3), 0, 255)
        if rng.random() < 0.5:
            _attach(board, blade, (30, _BOARD / 2), 0, 1.25)
        else:
            _compound(board, blade, rng)
        pixels, leaf = board[..., :3].copy(), board[..., 3].copy()
        made.append(
            Example(
                pixels, species, diseased=0, leaf=leaf, lesions=np.zeros_like(leaf), cut_out=True
            )
        )
    return made


def _laid_flat(example: Example, rng: Generator) -> Pixels:
    """Pixels and mask of the leaf alone, lengthwise, at a new width."""
    assert example.leaf is not None
    corners = cv2.boxPoints(cv2.minAreaRect(cv2.findNonZero(example.leaf)))
    if np.linalg.norm(corners[1] - corners[0]) < np.linalg.norm(corners[2] - corners[1]):
        corners = np.roll(corners, 1, axis=0)
    width = int(_LENGTH * rng.uniform(0.22, 0.65))
    wanted = np.array([[0, 0], [_LENGTH, 0], [_LENGTH, width]], np.float32)
    layers = np.dstack([example.pixels, example.leaf])
    matrix = cv2.getAffineTransform(corners[:3], wanted)
    return np.asarray(cv2.warpAffine(layers, matrix, (_LENGTH, width)), np.uint8)


def _toothed(blade: Pixels, rng: Generator) -> Pixels:
    inside = np.pad(blade[..., 3] > 127, 1).astype(np.uint8)
    depth = cv2.distanceTransform(inside, cv2.DIST_L2, 3)[1:-1, 1:-1]
    down, along = np.indices(depth.shape)
    teeth = np.exp(rng.uniform(np.log(4), np.log(32)))
    phase = (along - 0.7 * np.abs(down - len(depth) / 2)) * teeth / _LENGTH % 1
    bite = phase if rng.random() < 0.7 else np.abs(2 * phase - 1) ** 2
    deepest = min(rng.uniform(0.25, 0.6) * _LENGTH / teeth, 0.22 * len(depth))
    blade[..., 3] = np.clip(depth - 1 - bite * deepest, 0, 1) * 255
    return blade


def _compound(board: Pixels, blade: Pixels, rng: Generator) -> None:
    pairs, middle = int(rng.choice([1, 2, 3, 4, 5, 7])), _BOARD // 2
    size = rng.uniform(0.55, 0.75) / pairs**0.25
    tip, angle = int(_BOARD - 10 - size * _LENGTH), rng.uniform(40, 80)
    stalk = cv2.mean(blade, blade[..., 3].copy())[:3]
    cv2.line(board, (10, middle), (tip + 10, middle), (*stalk, 255), 3, cv2.LINE_AA)
    _attach(board, blade, (tip, middle), rng.normal(0, 8), size)
    for place in np.linspace(tip - 10, 30, pairs, endpoint=pairs > 2):
        for side in (-1, 1):
            turn = side * (angle + rng.normal(0, 7))
            _attach(board, blade, (place, middle), turn, size * rng.uniform(0.85, 1.1))


def _attach(
    board: Pixels, blade: Pixels, base: tuple[float, float], degrees: float, size: float
) -> None:
    matrix = cv2.getRotationMatrix2D((0, len(blade) / 2), degrees, size)
    matrix[:, 2] += np.array([base[0], base[1] - len(blade) / 2])
    placed = cv2.warpAffine(blade, matrix, (_BOARD, _BOARD))
    np.copyto(board, placed, where=placed[..., 3:] > 127)
