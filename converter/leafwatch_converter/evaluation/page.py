"""A report as one HTML file, with the worst mistakes pictured."""

import base64
from collections.abc import Sequence
from pathlib import Path

import jinja2

from leafwatch.bundle import Bundle
from leafwatch.photos import encode_jpeg
from leafwatch.pipeline.model import Model
from leafwatch_converter.evaluation.outcomes import Outcome
from leafwatch_converter.evaluation.report import Report, true_class
from leafwatch_converter.evaluation.terminal import class_rows, confusion_rows

_MISTAKES = 24


def render(
    report: Report, outcomes: Sequence[Outcome], bundle: Bundle, leaves_across: float | None
) -> str:
    model = Model(bundle)

    def badness(outcome: Outcome) -> float:
        """A wrong verdict is worse than a wrong guess, and that than a poor mask."""
        diagnosis, overlap = outcome.diagnosis, outcome.overlap
        folder = outcome.photo.label
        if folder and diagnosis.label and diagnosis.label != true_class(folder, bundle.manifest):
            return 1 + diagnosis.status.is_verdict + (diagnosis.confidence or 0)
        return 1 - overlap.both / overlap.either if overlap and overlap.either else 0

    def picture(outcome: Outcome) -> str:
        overlay = model.examine(outcome.photo.path, leaves_across=leaves_across).overlay(320)
        return base64.b64encode(encode_jpeg(overlay)).decode()

    worst = sorted(filter(badness, outcomes), key=badness, reverse=True)[:_MISTAKES]
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True
    )
    return templates.get_template("page.html").render(
        report=report,
        classes=class_rows(report),
        confusion=confusion_rows(report),
        rocs=[(label, scores.roc) for label, scores in report.classes.items()],
        mistakes=[(outcome, picture(outcome)) for outcome in worst],
    )
