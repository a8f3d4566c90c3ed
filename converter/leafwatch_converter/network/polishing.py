"""Train the decoder alone on stored encoder outputs, which is ten times faster than the whole.

Masks need many more steps than classes do. The features do not change, so heads stay valid.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize
from tqdm import tqdm

from leafwatch.photos import resize
from leafwatch.pipeline.network import LONG_PICTURE
from leafwatch_converter.network.canvas import LESION, Canvas, targets_of
from leafwatch_converter.network.examples import Example
from leafwatch_converter.network.leafnet import SIDE, Encoded, LeafNet, normalise
from leafwatch_converter.network.losses import halved_targets, mask_errors
from leafwatch_converter.network.scenes import Scenes
from leafwatch_converter.weather import recolour, reframe

_VIEWS_A_PHOTO = 5
_SCENES = 1000
_DRAWS = 4


class _UnitScale(nn.Module):
    """Shows the optimiser each filter at unit size: folded batch norm leaves them far apart."""

    scale: Tensor

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        size = weight.detach().square().mean((1, 2, 3), keepdim=True).sqrt()
        self.register_buffer("scale", size.clamp(min=1e-5))

    def forward(self, unit: Tensor) -> Tensor:
        return unit * self.scale

    def right_inverse(self, weight: Tensor) -> Tensor:
        return weight / self.scale


def polish(
    network: LeafNet, drawn_sets: Sequence[Sequence[Example]], scenes: Scenes, steps: int
) -> None:
    """On lightly varied photos with drawn masks, and on scenes so as not to forget the rest."""
    rng = np.random.default_rng(0)
    network.to(memory_format=torch.channels_last)
    pools = [
        _stored(network, [_view(e, rng) for e in examples for _ in range(_VIEWS_A_PHOTO)])
        for examples in drawn_sets
    ]
    pools.append(_stored(network, [scenes.draw().canvas for _ in range(_SCENES)]))
    # Small lesions would otherwise count for nothing beside a set full of large ones.
    shares = [
        np.mean([row[-1][..., LESION].numpy().mean() / 255 for row in pool]) for pool in pools
    ]
    weights = [min(10, 0.3 / float(share)) for share in shares]
    layers = [m for m in network.decoder_layers() if isinstance(m, nn.Conv2d)]
    for layer in layers:
        parametrize.register_parametrization(layer, "weight", _UnitScale(layer.weight))
    scaled = {layer.get_parameter("parametrizations.weight.original") for layer in layers}
    parameters = list(
        dict.fromkeys(p for layer in network.decoder_layers() for p in layer.parameters())
    )
    optimiser = torch.optim.Adam(
        [
            {"params": [p for p in parameters if (p in scaled) == is_scaled]}
            for is_scaled in (True, False)
        ]
    )
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, [0.025, 0.004], total_steps=steps, pct_start=0.1
    )
    for _ in tqdm(range(steps), desc="polishing", disable=None):
        optimiser.zero_grad()
        for pool, weight in zip(pools, weights, strict=True):
            *maps, targets = map(
                torch.stack,
                zip(*(pool[row] for row in rng.integers(len(pool), size=_DRAWS)), strict=True),
            )
            logits = network.decode(
                Encoded(*(values.float().permute(0, 3, 1, 2) for values in maps))
            )
            leaf, lesion, overlap = mask_errors(logits, targets, pooled=True)
            (2 * leaf + lesion * weight + 1 - overlap).backward()  # type: ignore[no-untyped-call]
        nn.utils.clip_grad_norm_(parameters, 3)
        optimiser.step()
        schedule.step()
    for layer in layers:
        parametrize.remove_parametrizations(layer, "weight")


def _view(example: Example, rng: np.random.Generator) -> Canvas:
    layers = np.dstack([example.pixels, targets_of(example)])
    height, width = layers.shape[:2]
    if width >= LONG_PICTURE * height and rng.random() < 0.6:  # as the finer pass will see it
        left = int(np.clip(rng.uniform(-0.2, 1.2), 0, 1) * (width - height))
        layers = layers[:, left : left + height]
    layers = reframe(layers, rng)
    pixels, targets = (
        resize(np.ascontiguousarray(part), SIDE, SIDE) for part in np.dsplit(layers, [3])
    )
    return Canvas(recolour(pixels, rng, 0.3), targets)


@torch.no_grad()
def _stored(network: LeafNet, canvases: Sequence[Canvas]) -> list[tuple[Tensor, ...]]:
    """Per canvas, the decoder's inputs in half precision and then its targets: 0.8 MB."""
    rows: list[tuple[Tensor, ...]] = []
    for start in range(0, len(canvases), 8):
        batch = canvases[start : start + 8]
        encoded, _ = network.encode(
            normalise(torch.from_numpy(np.stack([c.pixels for c in batch])))
        )
        rows += zip(
            *(values.permute(0, 2, 3, 1).half() for values in encoded),
            halved_targets(batch),
            strict=True,
        )
    return rows
