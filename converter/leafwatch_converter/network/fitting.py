"""Fit the network to scenes."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from leafwatch_converter.network.examples import Corpus
from leafwatch_converter.network.hardware import DEVICE, HALF
from leafwatch_converter.network.leafnet import LeafNet, Outputs, normalise
from leafwatch_converter.network.losses import Tasks
from leafwatch_converter.network.norms import Normed, unfold
from leafwatch_converter.network.scenes import Scene, Scenes

_BATCH = 32
_CHECKPOINT_STEPS = 250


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

    With a `checkpoint` file, an interrupted run carries on.
    """
    fresh = set(network.modules()) - set(network.encoder_convolutions()) if fresh_decoder else ()
    fold = unfold(network, fresh)
    # The first layer's picture-sized gradients are much of the work, and gain the least.
    network.to_4[0].requires_grad_(False)
    tasks = Tasks(corpus.classes)
    whole = nn.ModuleList([network, tasks]).train()
    whole.to(DEVICE, memory_format=torch.channels_last)  # type: ignore[call-overload]
    with torch.no_grad():
        scenes = Scenes(corpus, seed=0)
        network(_pictures([scenes.draw() for _ in range(3 * _BATCH)]))
    filters = [m.weight for m in network.modules() if isinstance(m, Normed)]
    mixing = [weight for weight in filters if weight.requires_grad and weight.shape[1] > 1]
    depthwise = [weight for weight in filters if weight.shape[1] == 1]
    rest = [p for p in whole.parameters() if not any(p is weight for weight in filters)]
    optimisers = [
        _Muon(mixing, {"lr": 0.008 * rate}),
        torch.optim.AdamW(
            [{"params": depthwise, "lr": 5e-3 * rate}, {"params": rest, "lr": 1.5e-3 * rate}],
            weight_decay=0.01,
            fused=True,
        ),
    ]
    warm_up = min(150, steps // 5 + 1)
    schedules = [
        torch.optim.lr_scheduler.LambdaLR(
            optimiser,
            lambda step: min((step + 1) / warm_up, (1 + math.cos(math.pi * step / steps)) / 2),
        )
        for optimiser in optimisers
    ]
    resumable: list[Any] = [whole, *optimisers, *schedules]
    if checkpoint and checkpoint.exists():
        for part, state in zip(resumable, torch.load(checkpoint, DEVICE), strict=True):
            part.load_state_dict(state)
        scenes = Scenes(corpus, seed=schedules[0].last_epoch)
    history: list[dict[str, float]] = []
    for step in tqdm(range(schedules[0].last_epoch + 1, steps + 1), desc="training", disable=None):
        batch = [scenes.draw() for _ in range(_BATCH)]
        with torch.autocast(DEVICE.type, torch.bfloat16, enabled=HALF):
            outputs = network(_pictures(batch))
        losses = tasks(Outputs(*(output.float() for output in outputs)), batch)
        whole.zero_grad()
        torch.stack(list(losses.values())).sum().backward()  # type: ignore[no-untyped-call]
        for optimiser, schedule in zip(optimisers, schedules, strict=True):
            optimiser.step()
            schedule.step()
        history.append({name: loss.item() for name, loss in losses.items()})
        if step % _CHECKPOINT_STEPS == 0 or step == steps:
            if checkpoint:
                torch.save([part.state_dict() for part in resumable], f"{checkpoint}.new")
                Path(f"{checkpoint}.new").replace(checkpoint)
            means = {name: float(np.mean([h.get(name, 0) for h in history])) for name in losses}
            report(step, means)
            history.clear()
    whole.cpu()
    fold()
    network.eval()


def _pictures(scenes: Sequence[Scene]) -> Tensor:
    return normalise(torch.from_numpy(np.stack([s.canvas.pixels for s in scenes])).to(DEVICE))


class _Muon(torch.optim.Optimizer):
    """Momentum, made orthogonal (Jordan et al. 2024). Torch's own does not take convolutions."""

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for weight in group["params"]:
            momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
            slope = momentum.mul_(0.9).add_(weight.grad).mul(0.9).add_(weight.grad).flatten(1)
            tall = slope.shape[0] > slope.shape[1]
            move = slope.T if tall else slope
            move = (move / (move.norm() + 1e-12)).to(torch.bfloat16 if HALF else torch.float32)
            for _ in range(5):
                gram = move @ move.T
                move = 3.4445 * move + (2.0315 * gram @ gram - 4.775 * gram) @ move
            move = (move.T if tall else move).reshape(weight.shape)
            weight.sub_(move, alpha=group["lr"] * max(slope.shape) ** 0.5)
