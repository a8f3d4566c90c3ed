"""From a folder of labelled photos to a verified bundle, by any method."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import msgspec
import numpy as np

from leafwatch.bundle import Bundle, find_bundle
from leafwatch.bundle.known_answer import check_known_answer, with_known_answer
from leafwatch.bundle.manifest import Card, LinearHead, Thresholds
from leafwatch.errors import LeafwatchError
from leafwatch_converter.evaluation import Report, evaluate
from leafwatch_converter.folders import LabelledPhoto, find_healthy, fold, labels_of, read_folder
from leafwatch_converter.heads.examples import Examples
from leafwatch_converter.heads.gate import adapt_gate, strangers, widened_gate
from leafwatch_converter.heads.trainer import train_head
from leafwatch_converter.heads.views import features_of
from leafwatch_converter.job import Job, Trainer
from leafwatch_converter.splits import hold_out, with_groups

DEFAULT_METHOD = "head"
LEAST_PHOTOS = 5
"""Different photos of each new class."""


@dataclass(frozen=True)
class Trained:
    bundle: Bundle
    report: Report | None
    """On held-out photos; None when there were too few corrections to hold any out."""
    before: Report | None
    """The base on the same photos, when they are corrections to it."""


def find_trainer(method: str) -> Trainer:
    if method == DEFAULT_METHOD:
        return train_head
    if method == "fine-tune":
        from leafwatch_converter.network.fine_tuning import fine_tune

        return fine_tune
    from leafwatch_converter import methods

    if method not in methods.NAMES:
        known = ", ".join([DEFAULT_METHOD, "fine-tune", *methods.NAMES])
        raise LeafwatchError(f"there is no method {method!r}: choose from {known}")
    return methods.trainer(method)


def train(
    folder: Path,
    *,
    name: str,
    method: str = DEFAULT_METHOD,
    base: str | Path | None = None,
    healthy: str | None = None,
    crop: str | None = None,
    subject: Literal["leaf", "fruit"] | None = None,
    options: Mapping[str, str] = {},
) -> Trained:
    """Train on `folder`, measure on photos held out of it, and store the known-answer test."""
    trainer = find_trainer(method)
    start = find_bundle(base or "any")
    photos = read_folder(folder)
    corrects = (
        base is not None
        and trainer is train_head
        and _are_corrections(labels_of(photos), start, crop)
    )
    job = plan(photos, start, healthy=healthy, options=options, continues=corrects)
    trained_on, held = hold_out(job.photos)
    _require_enough(replace(job, photos=trained_on), 2)
    bundle = fit(trainer, replace(job, photos=trained_on)).changed(name=name)
    report = evaluate(held, bundle) if held else None
    notes = [f"Trained on {len(trained_on)} photos; measured on {len(held)} others."]
    if trainer is train_head and held and not held[0].split:
        # A head takes seconds, and with few photos the last fifth is worth having.
        bundle = fit(trainer, job)
        notes.append(f"Then fitted again on all {len(job.photos)}.")
    card = bundle.manifest.card
    bundle = bundle.changed(
        name=name,
        crop=crop or (start.manifest.crop if corrects else name),
        subject=subject or start.manifest.subject,
        card=msgspec.structs.replace(
            card,
            summary=f"Trained by the method {method} from the model {start.manifest.name}.",
            measured=report.figures("held-out photos") if report else {},
            notes=(*card.notes, *notes),
        ),
    )
    bundle = with_known_answer(bundle)
    check_known_answer(bundle)
    return Trained(bundle, report, evaluate(held, start) if held and corrects else None)


def plan(
    photos: Sequence[LabelledPhoto],
    base: Bundle,
    *,
    healthy: str | None = None,
    options: Mapping[str, str] = {},
    continues: bool = False,
) -> Job:
    """Check that the photos can be trained on, and group their near-duplicates."""
    known = base.manifest.labels if continues else ()
    spelling = {fold(label): label for label in known}
    labelled = [replace(p, label=spelling.get(fold(p.label), p.label)) for p in photos if p.label]
    labels = (*known, *(label for label in labels_of(labelled) if label not in known))
    if len(labels) < 2:
        found = f"only the class {labels[0]!r}" if labels else "no class folders"
        raise LeafwatchError(
            f"found {found}: training needs a folder of photos for each of two or more classes"
        )
    if loose := [photo.path for photo in photos if not photo.label]:
        raise LeafwatchError(
            f"{loose[0]} is in no class folder ({len(loose)} such photos): move or remove them"
        )
    healthy = find_healthy(labels, healthy or (base.manifest.healthy if continues else None))
    # What the card says of the base's own classes is not true of new ones.
    card = base.manifest.card
    card = Card(
        terms=card.terms, credits=card.credits, blind_spots=card.blind_spots if continues else ()
    )
    job = Job(with_groups(labelled), labels, healthy, base.changed(card=card), options, continues)
    _require_enough(job, LEAST_PHOTOS)
    return job


def fit(trainer: Trainer, job: Job) -> Bundle:
    """The trainer's classifier with its labels and a gate that knows the photos, ready to run."""
    bundle = trainer(job)
    manifest = job.base.manifest
    bundle = bundle.changed(
        labels=job.labels,
        healthy=job.healthy,
        unmeasured=manifest.unmeasured if job.continues else (),
        close_up_only=manifest.close_up_only if job.continues else (),
        thresholds=manifest.thresholds if job.continues else Thresholds(),
    )
    if is_tuned := bundle.part("network") != job.base.part("network"):
        job = replace(job, base=bundle, features={})
    features_of(job, job.photos, varied=False)
    features = np.vstack([job.features[photo.path] for photo in job.photos])
    if is_tuned:
        return adapt_gate(bundle, features, Examples.read(bundle).others)
    if not job.continues:
        return adapt_gate(bundle, features, strangers(job.base, features))
    return widened_gate(bundle, features, Examples.read(job.base))


def _are_corrections(labels: Sequence[str], base: Bundle, crop: str | None) -> bool:
    """Whether the classes are the base's own, perhaps with a new one, and not another crop's."""
    manifest = base.manifest
    if not isinstance(manifest.classifier, LinearHead) or "examples" not in base.parts:
        return False
    if crop:
        return fold(crop) == fold(manifest.crop)
    known = {fold(label) for label in manifest.labels}
    diseases = {fold(label) for label in labels} - {fold(manifest.healthy)}
    return bool(labels) and 2 * len(diseases & known) >= len(diseases)


def _require_enough(job: Job, least: int) -> None:
    counts = Counter(label for label, _ in {(photo.label, photo.group) for photo in job.photos})
    for label in job.labels[len(job.base.manifest.labels) if job.continues else 0 :]:
        if counts[label] < least:
            raise LeafwatchError(
                f"too few photos of the class {label!r}: {counts[label]} to train on, not counting "
                f"copies; it needs {LEAST_PHOTOS}, and 30 or more do better"
            )
