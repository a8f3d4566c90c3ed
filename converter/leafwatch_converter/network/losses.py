"""What the network is taught at once: masks, classes, health, species, crowding, the teacher."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from leafwatch_converter.network.canvas import LEAF, Canvas
from leafwatch_converter.network.examples import TEACHER_CHANNELS, UNKNOWN
from leafwatch_converter.network.leafnet import CONTEXT, MASK_SIDE, SPOTS, Outputs
from leafwatch_converter.network.scenes import Scene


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
        answers = self.linear(functional.dropout(features, 0.15, self.training))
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
            "class": 1.5 * torch.stack(by_crop).sum(),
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
                / len(scenes)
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
