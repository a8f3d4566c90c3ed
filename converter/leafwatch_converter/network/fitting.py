"""Fit the network to scenes: masks, classes, health, species, crowding and the teacher at once."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import parametrize
from tqdm import tqdm

from leafwatch_converter.network.canvas import LEAF, Canvas
from leafwatch_converter.network.examples import TEACHER_CHANNELS, UNKNOWN, Corpus
from leafwatch_converter.network.leafnet import (
    CONTEXT,
    MASK_SIDE,
    SPOTS,
    LeafNet,
    Outputs,
    normalise,
)
from leafwatch_converter.network.scenes import Scene, Scenes

BATCH = 16
_CHECKPOINT_STEPS = 250


class Tasks(nn.Module):
    """The linear outputs that shape the features in training and are then thrown away."""

    def __init__(self, classes: Sequence[int]) -> None:
        super().__init__()
        self.classes = list(classes)
        self.linear = nn.Linear(CONTEXT + SPOTS, 1 + len(classes) + sum(classes))
        self.taught = nn.Conv2d(CONTEXT, TEACHER_CHANNELS, 1)
        nn.init.zeros_(self.linear.weight)

    def forward(self, outputs: Outputs, scenes: Sequence[Scene]) -> dict[str, Tensor]:
        """Each task's loss."""

        def column(name: str) -> Tensor:
            return torch.tensor(
                [float(getattr(s, name)) for s in scenes], device=outputs.top.device
            )

        features = torch.cat([outputs.context, outputs.spots], dim=1)
        answers = self.linear(functional.dropout(features, 0.1, self.training))
        health, plants, *crops = answers.split([1, len(self.classes), *self.classes], dim=1)
        species, label, diseased = (
            column("species").long(),
            column("label").long(),
            column("diseased"),
        )
        sick = functional.binary_cross_entropy_with_logits(
            health[:, 0], diseased.clamp(0.02, 0.98), reduction="none"
        )
        by_crop = [
            _cross_entropy(logits, torch.where(species == index, label, UNKNOWN))
            for index, logits in enumerate(crops)
            if logits.shape[1]
        ]
        off_scale = functional.smooth_l1_loss(outputs.crowding[:, 0], column("crowding"), beta=0.3)
        losses = {
            "health": 0.7 * (sick * (diseased != UNKNOWN)).mean(),
            "species": 0.5 * _cross_entropy(plants, species),
            "class": torch.stack(by_crop).sum(),
            "crowding": 0.7 * off_scale,
            **_mask_losses(outputs.masks, scenes, column("spotted")),
        }
        taught = {index: s.taught for index, s in enumerate(scenes) if s.taught is not None}
        if taught:
            wanted = torch.from_numpy(np.stack(list(taught.values()))).to(features.device)
            given = self.taught(outputs.top[list(taught)]).permute(0, 2, 3, 1)
            losses["teacher"] = (
                3
                * (1 - functional.cosine_similarity(given, wanted, dim=3)).mean((1, 2)).sum()
                / BATCH
            )
        return losses


def _cross_entropy(logits: Tensor, answers: Tensor) -> Tensor:
    total = functional.cross_entropy(
        logits, answers, ignore_index=UNKNOWN, reduction="sum", label_smoothing=0.03
    )
    return total / len(answers)


def halved_targets(canvases: Sequence[Canvas]) -> Tensor:
    """At the masks' size, still as bytes with channels last."""
    size = MASK_SIDE, MASK_SIDE
    return torch.from_numpy(
        np.stack([cv2.resize(c.targets, size, interpolation=cv2.INTER_AREA) for c in canvases])
    )


def mask_errors(logits: Tensor, halved: Tensor, *, pooled: bool) -> tuple[Tensor, Tensor, Tensor]:
    """Leaf and lesion cross-entropy, and soft lesion Dice over the batch or per picture."""
    # Mixed memory layouts make the backward pass crawl.
    logits.register_hook(lambda slope: slope.contiguous(memory_format=torch.channels_last))  # type: ignore[no-untyped-call]
    targets, weights = (halved.to(logits.device) / 255).permute(0, 3, 1, 2).chunk(2, dim=1)
    errors = functional.binary_cross_entropy_with_logits(logits, targets, weights, reduction="none")
    found, wanted, weight = logits[:, 1].sigmoid(), targets[:, 1], weights[:, 1]
    axes = (0, 1, 2) if pooled else (1, 2)
    both, each = found * wanted * weight, (found.square() + wanted.square()) * weight
    overlap = (2 * both.sum(axes) + 8) / (each.sum(axes) + 8)
    return errors[:, 0].mean(), errors[:, 1].mean(), overlap.mean()


def _mask_losses(logits: Tensor, scenes: Sequence[Scene], spotted: Tensor) -> dict[str, Tensor]:
    halved = halved_targets([scene.canvas for scene in scenes]).to(logits.device)
    # Dice per picture, so that a few small spots weigh as much as one large blotch.
    leaf, lesion, overlap = mask_errors(logits, halved, pooled=False)
    on_leaf = logits[:, 1] - 20 * (halved[..., LEAF] < 128)
    strongest = on_leaf.flatten(1).topk(12).values.clamp(min=-10).mean(1)
    return {
        "leaf": 2 * leaf,
        "lesion": 6 * lesion + 1.5 * (1 - overlap),
        "spotted": 0.1 * (functional.softplus(-strongest) * spotted).mean(),
    }


class UnitScale(nn.Module):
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


def fit(
    network: LeafNet,
    corpus: Corpus,
    *,
    steps: int,
    rate: float = 1.0,
    fresh_decoder: bool = False,
    checkpoint: Path | None = None,
    report: Callable[[int, dict[str, float]], None] = lambda step, losses: None,
) -> None:
    """Train `network` in place for `steps` batches, on a GPU where there is one.

    A `fresh_decoder` is trained with batch norm, folded in at the end: without it, most of its
    units die in the first steps. With a `checkpoint` file, an interrupted run carries on.
    """
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    tasks = Tasks(corpus.classes)
    # The first layers' picture-sized gradients are much of the work, and gain the least.
    (network.to_4[0] if fresh_decoder else network.to_4).requires_grad_(False)
    encoder = list(network.encoder_convolutions())
    trained = [layer for layer in encoder if layer.weight.requires_grad]
    decoder = [m for m in network.modules() if isinstance(m, nn.Conv2d) and m not in encoder]
    norms = {layer: nn.BatchNorm2d(layer.out_channels) for layer in decoder if fresh_decoder}
    hooks = [
        layer.register_forward_hook(lambda layer, _, out: norms[layer](out)) for layer in norms
    ]
    trained += [] if fresh_decoder else decoder
    for layer in trained:
        parametrize.register_parametrization(layer, "weight", UnitScale(layer.weight))
    whole = nn.ModuleList([network, tasks, *norms.values()]).train()
    whole.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    pretrained = {parameter for layer in trained for parameter in layer.parameters()}
    optimiser = torch.optim.AdamW(
        [
            {
                "params": [p for p in whole.parameters() if p in pretrained and p.ndim > 1],
                "lr": 3e-3 * rate,
            },
            {
                "params": [p for p in whole.parameters() if p in pretrained and p.ndim == 1],
                "lr": 5e-4 * rate,
            },
            {"params": [p for p in whole.parameters() if p not in pretrained], "lr": 1.5e-3 * rate},
        ],
        weight_decay=0.01,
        fused=True,
    )
    warm_up = min(150, steps // 5 + 1)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser,
        lambda step: min((step + 1) / warm_up, (1 + math.cos(math.pi * step / steps)) / 2),
    )
    resumable: dict[str, Any] = {"weights": whole, "optimiser": optimiser, "schedule": schedule}
    if checkpoint and checkpoint.exists():
        for name, state in torch.load(checkpoint, map_location=device).items():
            resumable[name].load_state_dict(state)
    scenes = Scenes(corpus, seed=schedule.last_epoch)
    history: list[dict[str, float]] = []
    for step in tqdm(range(schedule.last_epoch + 1, steps + 1), desc="training", disable=None):
        batch = [scenes.draw() for _ in range(BATCH)]
        pictures = torch.from_numpy(np.stack([scene.canvas.pixels for scene in batch])).to(device)
        losses = tasks(network(normalise(pictures)), batch)
        optimiser.zero_grad()
        torch.stack(list(losses.values())).sum().backward()  # type: ignore[no-untyped-call]
        nn.utils.clip_grad_norm_(whole.parameters(), 5)
        optimiser.step()
        schedule.step()
        history.append({name: loss.item() for name, loss in losses.items()})
        if step % _CHECKPOINT_STEPS == 0 or step == steps:
            if checkpoint:
                torch.save(
                    {name: part.state_dict() for name, part in resumable.items()},
                    f"{checkpoint}.new",
                )
                Path(f"{checkpoint}.new").replace(checkpoint)
            means = {name: float(np.mean([h.get(name, 0) for h in history])) for name in losses}
            report(step, means)
            history.clear()
    whole.cpu().eval()
    for layer in trained:
        parametrize.remove_parametrizations(layer, "weight")
    for hook, (layer, norm) in zip(hooks, norms.items(), strict=True):
        hook.remove()
        layer.load_state_dict(nn.utils.fuse_conv_bn_eval(layer, norm).state_dict())
