"""The trial's own process: assemble the bundle, test it, and run it beside the old model."""

import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from leafwatch.bundle import Bundle, find_bundle
from leafwatch.bundle.known_answer import check_known_answer
from leafwatch.diagnosis import Diagnosis, Status
from leafwatch.errors import BundleError, LeafwatchError, PhotoError
from leafwatch.pipeline.model import Model
from leafwatch.updates import trust
from leafwatch.updates.orders import lacking
from leafwatch.updates.wire import MOST_DETAIL, Shadow
from leafwatch_device.updates.download import held_contents
from leafwatch_device.updates.trial import Finding, SavedFrame, Task

Timed = tuple[Diagnosis, float]
"""A diagnosis, and the milliseconds of processor time that it took."""


def prove(task: Task) -> Shadow:
    """Write the bundle to `task.out` if it passes; else raise `LeafwatchError`."""
    contents = dict(held_contents(task.order, task.models))
    for parcel in lacking(task.order.parcels, contents):
        packed = Path(task.parcels, parcel.packed_sha256).read_bytes()
        contents[parcel.sha256] = trust.unpack(parcel, packed)
    bundle = trust.assemble(task.order, contents)
    try:
        check_known_answer(bundle)
    except ImportError as error:
        raise BundleError(
            f"the model needs the module {error.name}: on the node, "
            f'pip install ".[{",".join(bundle.manifest.extras)}]"'
        ) from error
    shadow = _shadow(task.models[-1], bundle, task.frames) if task.frames else Shadow()
    bundle.write(Path(task.out))
    return shadow


def _shadow(old_model: str, new: Bundle, frames: Sequence[SavedFrame]) -> Shadow:
    # One model at a time: the node's own copy of the old one is in memory as well.
    after = _diagnose(new, frames)
    old = find_bundle(old_model)
    before = _diagnose(old, frames)
    shared_labels = set(old.manifest.labels) & set(new.manifest.labels)
    return compare([(before[path], after[path]) for path in before], shared_labels)


def _diagnose(bundle: Bundle, frames: Sequence[SavedFrame]) -> dict[str, Timed]:
    model = Model(bundle)
    found = {}
    for frame in frames:
        started = time.process_time()
        with suppress(PhotoError):
            diagnosis = model.diagnose(
                frame.path, leaves_across=frame.leaves_across, ignore=frame.ignore
            )
            found[frame.path] = diagnosis, 1000 * (time.process_time() - started)
    return found


def compare(results: Sequence[tuple[Timed, Timed]], shared_labels: set[str]) -> Shadow:
    """Count how old and new differ. A disease that only one of them can name is no dispute."""
    leafy = {Status.HEALTHY, Status.DISEASED, Status.UNSURE}
    pairs = [(old, new) for (old, _), (new, _) in results if {old.status, new.status} & leafy]
    judged = [(old, new) for old, new in pairs if old.status.is_verdict and new.status.is_verdict]
    diseased = [new for old, new in pairs if old.status is Status.DISEASED]
    return Shadow(
        frames=len(pairs),
        old_unsure=sum(not old.status.is_verdict for old, _ in pairs),
        new_unsure=sum(not new.status.is_verdict for _, new in pairs),
        compared=len(judged),
        disagreed=sum(
            old.status != new.status
            or (old.label != new.label and {old.label, new.label} <= shared_labels)
            for old, new in judged
        ),
        old_diseased=len(diseased),
        missed=sum(new.status is Status.HEALTHY for new in diseased),
        old_ms=round(sum(ms for (_, ms), _ in results), 1),
        new_ms=round(sum(ms for _, (_, ms) in results), 1),
    )


def main(task_file: str) -> None:
    task = msgspec.json.decode(Path(task_file).read_bytes(), type=Task)
    try:
        finding = Finding(shadow=prove(task))
    except (LeafwatchError, OSError) as error:
        finding = Finding(problem=str(error)[:MOST_DETAIL])
    print(msgspec.json.encode(finding).decode())


if __name__ == "__main__":
    main(sys.argv[1])
