"""What a conversion did and measured."""

from dataclasses import dataclass

from leafwatch.bundle.manifest import FeatureHead, Manifest, PictureClassifier, Segmenter
from leafwatch.text import printable, table
from leafwatch_converter.verification.comparison import Comparison
from leafwatch_converter.verification.footprint import Footprint

_ROLES = {PictureClassifier: "classifier", FeatureHead: "scikit-learn head", Segmenter: "segmenter"}


@dataclass(frozen=True)
class Attempt:
    method: str
    comparison: Comparison
    faults: list[str]
    """The limits that it missed."""


@dataclass(frozen=True, kw_only=True)
class Report:
    """Printing it gives what `leafwatch convert` shows."""

    manifest: Manifest
    kind: PictureClassifier | FeatureHead | Segmenter
    attempts: list[Attempt]
    """In the order tried; the last is the one in the bundle."""
    photos: tuple[int, int]
    """How many calibrated, and how many others verified."""
    views: int
    """The latter, with their augmented views."""
    off_xnnpack: dict[str, int]
    model_bytes: int
    footprint: Footprint
    notes: list[str]

    @property
    def role(self) -> str:
        return _ROLES[type(self.kind)]

    @property
    def method(self) -> str:
        return self.attempts[-1].method

    @property
    def comparison(self) -> Comparison:
        return self.attempts[-1].comparison

    def figures(self) -> dict[str, str]:
        """For the bundle's card."""
        found, where = self.comparison, f"on {self.views} views of {self.photos[1]} photos"
        figures = {f"agreement with the source {where}": _percent(found.agreement)}
        if found.score is not None:
            name = f"{found.score_name} {where}, which the source may have been trained on"
            figures[name] = _percent(found.score)
        return figures

    def __str__(self) -> str:
        found = self.comparison
        attempts = [
            ["", "agreement", found.score_name, ""],
            ["source", "", _percent(found.source_score), ""],
        ] + [
            [
                each.method,
                _percent(each.comparison.agreement),
                _percent(each.comparison.score),
                f"rejected: {', '.join(each.faults)}" if each.faults else "kept",
            ]
            for each in self.attempts
        ]
        recalls = [
            [label, str(count), _percent(source), _percent(converted)]
            for label, (count, source, converted) in found.recalls.items()
        ]
        sections = [
            table(self._facts()),
            table(attempts),
            recalls and table([["class", "views", "source's recall", "recall"], *recalls]),
            "\n".join(f"Note: {printable(note)}" for note in self.notes),
        ]
        return "\n\n".join(section for section in sections if section)

    def _facts(self) -> list[tuple[str, str]]:
        calibrating, verifying = self.photos
        left = ", ".join(f"{count} {kind}" for kind, count in self.off_xnnpack.items())
        return [
            ("Model", f"{self.role}, {self.method}"),
            ("Input", self._input()),
            ("Calibrated on", f"{calibrating} photos"),
            (
                "Verified on",
                f"{verifying} other photos and {self.views - verifying} augmented views",
            ),
            ("Off XNNPACK", left or "no operators"),
            ("Size", f"{self.model_bytes / 1e6:.2f} MB"),
            ("Latency", f"{self.footprint.milliseconds:.0f} ms a photo, on one core here"),
            ("Memory", f"{self.footprint.megabytes:.0f} MB at most, in a process of its own"),
        ]

    def _input(self) -> str:
        if isinstance(self.kind, FeatureHead):
            return "the network's features"
        given = self.kind.input
        mean, deviation = (
            " ".join(f"{v:.4g}" for v in each) for each in (given.mean, given.deviation)
        )
        crop = f"centre {given.crop:.0%}" if given.crop else "whole picture"
        size = f"{given.width} x {given.height} {given.channels.upper()}"
        return f"{size}, {crop}, mean {mean}, deviation {deviation}"


def _percent(value: float | None) -> str:
    return "-" if value is None else f"{value:.1f}%"
