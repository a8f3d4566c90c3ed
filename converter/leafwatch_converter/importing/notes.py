"""What a user should hear of a conversion that passed."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from leafwatch.bundle.manifest import Segmenter
from leafwatch.diagnosis import Status
from leafwatch.pipeline.masks import LESION
from leafwatch_converter.folders import LabelledPhoto, fold, labels_of
from leafwatch_converter.importing.roles import FROM_FOLDERS, Role
from leafwatch_converter.verification.comparison import Answers, Comparison

_POOR_IOU = 20


def notes_on(
    role: Role,
    photos: Sequence[LabelledPhoto],
    answers: Answers,
    comparison: Comparison,
    statuses: Sequence[Status],
) -> list[str]:
    """`answers` are the source's and `statuses` the whole bundle's, on the verifying photos."""
    notes = []
    if isinstance(role.kind, Segmenter):
        if not any((mask == LESION).any() for mask in answers):
            notes.append("The source marks no lesion on these photos, so agreement says little.")
        if comparison.source_score is not None and comparison.source_score < _POOR_IOU:
            notes.append(
                f"The source model itself has a lesion IoU of only {comparison.source_score:.0f}%: "
                "check the order of its channels, and that the input is prepared as in training."
            )
    else:
        notes += _on_classes(role, photos, answers, comparison)
    if 2 * sum(status.is_verdict for status in statuses) < len(statuses):
        counts = ", ".join(f"{count} {status}" for status, count in Counter(statuses).most_common())
        notes.append(f"Most photos get no verdict ({counts}): `leafwatch diagnose` says why.")
    return notes


def _on_classes(
    role: Role, photos: Sequence[LabelledPhoto], answers: Answers, comparison: Comparison
) -> list[str]:
    notes = []
    if role.label_origin == FROM_FOLDERS:
        notes.append("The classes are taken to be the photo folders, in alphabetical order.")
    known = set(map(fold, role.labels))
    if strangers := [label for label in labels_of(photos) if fold(label) not in known]:
        notes.append(f"These folders name no class, and count as unlabelled: {_some(strangers)}.")
    given = set(np.argmax(answers, axis=1))
    if unseen := [label for place, label in enumerate(role.labels) if place not in given]:
        notes.append(f"Unverified, as the source gives them to no photo: {_some(unseen)}.")
    accuracy = comparison.source_score
    if accuracy is not None and accuracy < 50 + 25 / len(role.labels):
        notes.append(
            f"The source model itself gets only {accuracy:.0f}% right: check the order of the "
            "labels, and that the input is prepared as in training."
        )
    return notes


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")
