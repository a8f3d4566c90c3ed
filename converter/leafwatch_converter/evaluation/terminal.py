"""A report as text."""

from leafwatch.text import printable, table
from leafwatch_converter.evaluation.intervals import Estimate
from leafwatch_converter.evaluation.report import Report


def class_rows(report: Report) -> list[list[str | int | None]]:
    """The per-class table, its header first."""

    def shown(*figures: Estimate | None) -> list[str | None]:
        return [figure.percent() if figure else None for figure in figures]

    return [
        ["class", "photos", "precision", "recall", "specificity", "F1", "ROC area"],
        *(
            [label, s.photos, *shown(s.precision, s.recall, s.specificity, s.f1, s.roc_auc)]
            for label, s in report.classes.items()
        ),
    ]


def confusion_rows(report: Report) -> list[list[object]]:
    """The confusion matrix, its header first."""
    given = list(
        dict.fromkeys([*report.confusion, *(g for row in report.confusion.values() for g in row)])
    )
    return [
        ["true \\ given", *given],
        *([truth, *(row.get(g, 0) for g in given)] for truth, row in report.confusion.items()),
    ]


def describe(report: Report) -> str:
    statuses = ", ".join(f"{count} {status}" for status, count in report.statuses.items())
    parts = [
        printable(f"{report.model}: {statuses}. In brackets, 95% intervals."),
        table(report.figures().items()),
    ]
    if report.classes:
        curve = report.accuracy_by_share_answered
        steps = dict(
            min(curve, key=lambda point: abs(point[0] - share)) for share in (0.5, 0.7, 0.9, 1)
        )
        parts += [
            table(class_rows(report)),
            table(confusion_rows(report)),
            table(
                [
                    ["surest share", *(f"{s:.0%}" for s in steps)],
                    ["accuracy", *(f"{a:.1%}" for a in steps.values())],
                ]
            ),
        ]
    if report.unknown_classes:
        parts.append(
            printable(
                f"The model has no class {', '.join(report.unknown_classes)}: "
                "counted only as not healthy."
            )
        )
    parts += [printable(f"{file}: {reason}") for file, reason in report.errors.items()]
    return "\n\n".join(parts)
