"""The demo's story in drawn leaves: two quiet weeks, then blight spreads through one block.

Only the pictures are made up. What the page says of them is what the model said.
"""

import time
from collections.abc import Sequence

import msgspec

from leafwatch import load_model, messages, topics
from leafwatch.drawn import draw_leaf
from leafwatch.files import write_atomically
from leafwatch.messages import Diagnoses, Record, new_record_id
from leafwatch.photos import encode_jpeg
from leafwatch_server.days import DAY
from leafwatch_server.demo.nodes import Node
from leafwatch_server.store.summaries import STRIP_DAYS

MODEL = "demo"
BRISK_STEPS = 24
"""After these the story is told, and frames can come slowly."""

_LEAVES = 4
_ONSETS = (1, 4, None)
"""For each node, the step at which its first leaf falls ill."""
_STEPS_TO_SPREAD = 16
_FRAMES_KEPT = 20
_SIDE, _PAST_SIDE = 384, 256


def photograph(nodes: Sequence[Node], step: int) -> None:
    """Put a new frame before each camera, which looks at its few leaves in turn."""
    for number, (node, onset) in enumerate(zip(nodes, _ONSETS, strict=True)):
        ill = onset is not None and step >= onset
        spread = min(1, 0.35 + (step - (onset or 0)) / _STEPS_TO_SPREAD)
        seed = number * _LEAVES + step % _LEAVES
        leaf = draw_leaf(seed, "blight" if ill else "healthy", spread, side=_SIDE, moment=step)
        write_atomically(node.camera / f"frame-{step:05}.jpg", encode_jpeg(leaf.pixels, 90))
        (node.camera / f"frame-{step - _FRAMES_KEPT:05}.jpg").unlink(missing_ok=True)


def past(nodes: Sequence[Node]) -> list[tuple[str, bytes]]:
    """Messages for the days before today, a healthy leaf for each node, to give trends a past."""
    model, sent = load_model(MODEL), []
    for number, node in enumerate(nodes):
        seeds = range(number * _LEAVES, (number + 1) * _LEAVES)
        seen = [model.diagnose(draw_leaf(seed, side=_PAST_SIDE).pixels) for seed in seeds]
        for days_ago in range(1, STRIP_DAYS):
            taken_at = time.time() - days_ago * DAY
            record = Record(
                id=new_record_id(taken_at),
                taken_at=taken_at,
                model=model.manifest.name,
                model_id=model.bundle.id,
                diagnosis=seen[days_ago % _LEAVES],
                drawn=True,
            )
            batch = Diagnoses(records=[msgspec.Raw(messages.encode(record))])
            sent.append((topics.up(node.name, topics.DIAGNOSES), messages.encode(batch)))
    return sent
