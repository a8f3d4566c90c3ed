"""Compose training scenes, so that neither background nor light gives a class away."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import TypeVar

import cv2
import numpy as np

from leafwatch.arrays import Floats, Pixels
from leafwatch_converter.network import branches, transplant
from leafwatch_converter.network.backgrounds import Backgrounds
from leafwatch_converter.network.canvas import LEAF, LESION, Canvas, targets_of
from leafwatch_converter.network.examples import CANOPY_LEAVES_ACROSS, UNKNOWN, Corpus, Example
from leafwatch_converter.network.framing import (
    leaf_placement,
    photo_placement,
    placement,
    warp,
    window,
)
from leafwatch_converter.network.leafnet import SIDE
from leafwatch_converter.weather import recolour, weather

TAUGHT_SIDE = SIDE // 32
_DAMAGE = [transplant.chewed, transplant.chewed, transplant.withered, transplant.coated]
_Option = TypeVar("_Option")


@dataclass(frozen=True)
class Scene:
    """One network input and everything it should make the network say."""

    canvas: Canvas
    species: int = UNKNOWN
    label: int = UNKNOWN
    diseased: float = UNKNOWN
    crowding: float = 0
    spotted: bool = False
    taught: Floats | None = None


class Scenes:
    """An endless, seeded source of scenes from a corpus."""

    def __init__(self, corpus: Corpus, seed: int) -> None:
        self._corpus = corpus
        self._rng = np.random.default_rng(seed)
        self._chances = np.array(corpus.weights) / sum(corpus.weights)
        everything = [example for group in corpus.groups for example in group]
        self._lesions = transplant.collect(everything)
        self._cut_outs = [example for example in everything if example.cut_out]
        self._healthy: dict[int, list[Example]] = defaultdict(list)
        for example in everything:
            if example.diseased == 0:
                self._healthy[example.species].append(example)
        self._backgrounds = Backgrounds(corpus, self._rng)
        self._clean_cut_outs = [example for example in self._cut_outs if example.diseased == 0]
        self._greens = [
            np.array(cv2.mean(example.pixels, (example.leaf > 127).view(np.uint8))[:3])
            for examples in self._healthy.values()
            for example in examples[:100]
            if example.leaf is not None
        ]
        self._greens = [colour for colour in self._greens if _is_green(colour)]

    def draw(self) -> Scene:
        """Mostly one leaf; sometimes no plant at all, or many leaves."""
        chance = self._rng.random()
        if chance < 0.05 and self._corpus.non_leaves:
            return self.nothing()
        if chance < 0.1:
            return self.crowd()
        return self.leaf()

    def for_calibration(self) -> list[Pixels]:
        """With many crowds: int8 clips the count of leaves at the most that it sees here."""
        scenes = [self.draw() for _ in range(80)] + [self.crowd() for _ in range(32)]
        return [scene.canvas.pixels for scene in scenes]

    def sharp(self, count: int) -> list[Pixels]:
        """That many scenes, and some 60 photos of each group as taken, for the blur check."""
        groups = self._corpus.groups
        photos = [e.pixels for group in groups for e in group[:: max(1, len(group) // 60)]]
        return [self.draw().canvas.pixels for _ in range(count)] + photos

    def leaf(self) -> Scene:
        """An example as taken, among neighbours as in a tile, or pasted on a new background."""
        rng = self._rng
        example, chance = self._example(), rng.random()
        taught = None
        if example.cut_out and chance < (0.35 if example.lesions_exact else 0.75):
            if example.diseased == 0 and rng.random() < 0.2:
                example = self._pick(_DAMAGE)(example, rng)
            canvas, strength = self._pasted(example), rng.uniform(0.3, 1)
        elif chance > 0.8 and not example.cut_out and self._healthy[example.species]:
            canvas, strength = self._tiled(example), rng.uniform(0, 0.6)
        else:
            canvas, taught = self._as_taken(example)
            strength = rng.uniform(0, 0.8)
        scene = Scene(
            canvas,
            example.species,
            example.label,
            example.diseased,
            spotted=example.spotted,
            taught=taught,
        )
        if example.diseased == 0 and self._lesions and rng.random() < 0.15:
            transplant.infect(canvas, self._lesions, rng)
            if canvas.targets[..., LESION].any():
                scene = replace(scene, label=UNKNOWN, diseased=1, taught=None)
        elif example.lesions_exact:
            visible = np.count_nonzero(canvas.targets[..., LESION] > 127)
            scene = replace(scene, diseased=1 if visible > 20 else UNKNOWN if visible else 0.1)
        canvas.pixels = weather(canvas.pixels, rng, strength)
        return scene

    def nothing(self) -> Scene:
        """No plant: some other thing, a bare background, or a leaf's outline filled with either."""
        rng = self._rng
        other = window(self._pick(self._corpus.non_leaves), rng, rng.uniform(0.35, 1))
        chance = rng.random()
        canvas = Canvas.of(self._backgrounds.plain() if chance < 0.12 else other, leafless=True)
        if chance > 0.75 and self._cut_outs:
            shape = self._pick(self._cut_outs)
            assert shape.leaf is not None
            canvas = self._backgrounds.draw()
            empty = Canvas.of(other, leafless=True)
            canvas.paste(
                other, empty.targets, warp(shape.leaf, leaf_placement(rng, shape, 0.9, 0.1))
            )
        canvas.pixels = weather(canvas.pixels, rng, 1)
        return Scene(canvas, species=0)

    def crowd(self) -> Scene:
        """Many leaves, to teach how many span the frame: a real canopy, or scattered photos."""
        rng = self._rng
        if rng.random() < 0.35 and self._corpus.canopies:
            share = rng.uniform(0.3, 1)
            pixels, across = (
                window(self._pick(self._corpus.canopies), rng, share),
                CANOPY_LEAVES_ACROSS * share,
            )
        else:
            across = np.exp(rng.uniform(np.log(2), np.log(10)))
            pixels = self._scattered(across)
        canvas = Canvas(weather(pixels, rng, 0.6), np.zeros((SIDE, SIDE, 4), np.uint8))
        return Scene(canvas, crowding=float(np.log2(across)))

    def branch(self) -> Scene:
        """Many leaves as they hang on a tree, overlapping at every angle."""
        across, canvas = 2 ** self._rng.uniform(1.3, 3.8), self._backgrounds.draw()
        canvas.pixels = branches.branch(canvas, self._cut_outs, across, self._rng)
        return Scene(canvas, crowding=float(np.log2(across)))

    def _scattered(self, across: float) -> Pixels:
        rng = self._rng
        width = int(SIDE / across)
        height = int(width * rng.choice([1, 4 / 3, 4 / 3, 1.6]))
        pad = max(width, height) * 2
        board = np.pad(self._backgrounds.draw().pixels, ((pad, pad), (pad, pad), (0, 0)))
        kind = self._example()
        alike = self._healthy[kind.species] or [kind]
        gap = rng.uniform(0.8 if kind.cut_out else 1, 1.35)
        for top in np.arange(pad - rng.uniform(0, height / 2), pad + SIDE, height * gap):
            for left in np.arange(pad - rng.uniform(0, width / 2), pad + SIDE, width * gap):
                example = self._pick(alike) if rng.random() < 0.8 else kind
                layers = cv2.cvtColor(example.pixels, cv2.COLOR_RGB2RGBA)
                if example.cut_out and example.leaf is not None:
                    layers[..., 3] = example.leaf
                    x, y, w, h = cv2.boundingRect(example.leaf)
                    layers = layers[y : y + h + 1, x : x + w + 1]
                turns = int(rng.integers(4))
                size = (height, width) if turns % 2 else (width, height)
                small = np.rot90(cv2.resize(layers, size, interpolation=cv2.INTER_AREA), turns)
                y, x = (
                    int(top + rng.uniform(-0.15, 0.15) * height),
                    int(left + rng.uniform(-0.15, 0.15) * width),
                )
                cover = small[..., 3:] > 127
                np.copyto(board[y : y + height, x : x + width], small[..., :3], where=cover)
        return np.ascontiguousarray(board[pad:-pad, pad:-pad], np.uint8)

    def _as_taken(self, example: Example) -> tuple[Canvas, Floats | None]:
        matrix = photo_placement(self._rng, example)
        canvas = Canvas(
            warp(example.pixels, matrix, mirror=True),
            warp(targets_of(example), matrix, mirror=True),
        )
        if example.taught is None:
            return canvas, None
        height, width = example.pixels.shape[:2]
        cells = (np.arange(TAUGHT_SIDE * 2) + 0.5) * SIDE / (TAUGHT_SIDE * 2)
        points = np.stack(np.meshgrid(cells, cells), axis=-1).astype(np.float32)
        source = cv2.transform(points, cv2.invertAffineTransform(matrix)) / (width, height)
        grid = len(example.taught)
        x, y = (
            np.clip(np.minimum(np.abs(source), 2 - source) * grid, 0, grid - 1)
            .astype(int)
            .transpose(2, 0, 1)
        )
        return canvas, example.taught[y, x].reshape(TAUGHT_SIDE, 2, TAUGHT_SIDE, 2, -1).mean(
            axis=(1, 3)
        )

    def _tiled(self, example: Example) -> Canvas:
        """The photo off centre, with healthy ones around it, as a scanning tile would see it."""
        rng = self._rng
        canvas = self._backgrounds.draw()
        zoom = rng.uniform(0.7, 1.1)
        shift = rng.uniform(-1, 1, 2) * (0.5 if example.diseased == 0 else 0.24)
        step = -np.sign(shift) * zoom * rng.uniform(0.9, 1.2)
        neighbours = [
            (self._pick(self._healthy[example.species]), shift + step * way)
            for way in ((1, 0), (0, 1), (1, 1))
        ]
        for photo, place in [*neighbours[: rng.integers(1, 5)], (example, shift)]:
            height, width = photo.pixels.shape[:2]
            scale = zoom * SIDE / width, zoom * SIDE / height
            matrix = placement(
                rng, (width / 2, height / 2), scale, 90 * int(rng.integers(4)), (place[0], place[1])
            )
            cover = warp(np.full((height, width), 255, np.uint8), matrix)
            canvas.paste(
                warp(photo.pixels, matrix, mirror=True), warp(targets_of(photo), matrix), cover
            )
        return canvas

    def _pasted(self, example: Example) -> Canvas:
        rng = self._rng
        canvas = self._backgrounds.draw()
        crowded = self._clean_cut_outs and rng.random() < 0.4
        kin = [e for e in self._healthy[example.species][:200] if e.cut_out] or self._clean_cut_outs
        for _ in range(rng.integers(1, 5) if crowded else 0):
            behind = self._pick(kin)
            self._paste_leaf(
                canvas, behind, leaf_placement(rng, behind, rng.uniform(0.6, 1.3), 0.5)
            )
        if crowded and rng.random() < 0.6:
            canvas.pixels = np.asarray(
                cv2.GaussianBlur(canvas.pixels, (0, 0), rng.uniform(1.5, 3)), np.uint8
            )
            canvas.targets[..., LEAF] = 0
        if rng.random() < 0.25:
            canvas.cross_with_twigs(rng)
        length = rng.uniform(0.55, 1.2) if rng.random() < 0.7 else rng.uniform(1.2, 1.9)
        self._paste_leaf(canvas, example, leaf_placement(rng, example, length, 0.12))
        return canvas

    def _paste_leaf(self, canvas: Canvas, example: Example, matrix: Floats) -> None:
        rng = self._rng
        targets = warp(targets_of(example), matrix)
        pixels = recolour(warp(example.pixels, matrix, mirror=True), rng, rng.uniform(0, 1))
        cover = np.asarray(
            cv2.erode(targets[..., LEAF].copy(), np.ones((3, 3), np.uint8)), np.uint8
        )
        # A class's leaves were picked from few trees, whose shade of green must not give it away.
        colour, chance = np.array(cv2.mean(pixels, cover)[:3]) + 1, rng.random()
        if chance < 0.55 and self._greens and _is_green(colour):
            gains = np.clip(self._pick(self._greens) / colour, 0.4, 3)
            gains = gains.mean() * (gains / gains.mean()) ** rng.uniform(0.3, 1)
            pixels = np.asarray(cv2.transform(pixels, np.diag(gains)), np.uint8)
        elif chance < 0.75:
            gain = np.clip(rng.uniform(35, 150) / colour.mean(), 0.5, 2.5)
            pixels = np.asarray(cv2.convertScaleAbs(pixels, alpha=gain), np.uint8)
        if rng.random() < 0.3:
            canvas.shade(np.roll(cover, rng.integers(-12, 13, 2), (0, 1)), rng.uniform(0.2, 0.7))
        canvas.paste(pixels, targets, np.asarray(cv2.GaussianBlur(cover, (3, 3), 0), np.uint8))

    def _example(self) -> Example:
        return self._pick(
            self._corpus.groups[self._rng.choice(len(self._chances), p=self._chances)]
        )

    def _pick(self, options: list[_Option]) -> _Option:
        return options[self._rng.integers(len(options))]


def _is_green(colour: Floats) -> bool:
    red, green, blue = colour
    return bool(green > 0.95 * red and green > blue)
