"""Diagnose files and folders, and write their masks and overlays."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from leafwatch.batch import run_all
from leafwatch.bundle import Bundle
from leafwatch.diagnosis import Diagnosis, Status
from leafwatch.errors import LeafwatchError, PhotoError
from leafwatch.photos import encode_jpeg, encode_png, find_photos
from leafwatch.pipeline.examination import Examination, paint
from leafwatch.pipeline.model import Model


@dataclass(frozen=True)
class Outputs:
    """Folders for each photo's pictures; None writes none."""

    masks: Path | None = None
    overlays: Path | None = None
    explain: Path | None = None

    @property
    def folders(self) -> list[Path]:
        return [folder for folder in vars(self).values() if folder]


def survey(
    paths: Sequence[str],
    bundle: Bundle,
    outputs: Outputs,
    *,
    leaves_across: float | None = None,
    progress: bool = False,
) -> Iterator[tuple[str, Diagnosis]]:
    """Each photo's name and diagnosis; one that cannot be read has the status `error`."""
    files = [file for path in paths for file in _expand(path, outputs)]
    written = {folder.resolve() for folder in outputs.folders}
    if len(written) < len(outputs.folders):
        raise LeafwatchError("give each kind of picture a folder of its own")
    if written and (shared := written & {Path(file).resolve().parent for file in files}):
        raise LeafwatchError(
            f"{shared.pop()} holds photos, which could be overwritten: write to another folder"
        )
    for folder in outputs.folders:
        folder.mkdir(parents=True, exist_ok=True)
    return run_all(
        bundle,
        partial(_diagnose, outputs, leaves_across),
        list(zip(files, unique_stems(files), strict=True)),
        progress="diagnosing" if progress else None,
        in_processes=True,
    )


def _diagnose(
    outputs: Outputs, leaves_across: float | None, model: Model, job: tuple[str, str]
) -> tuple[str, Diagnosis]:
    file, stem = job
    try:
        if Path(file).is_dir():
            raise PhotoError("there are no photos in this folder")
        examination = model.examine(file, leaves_across=leaves_across)
        if outputs.masks:
            (outputs.masks / f"{stem}.png").write_bytes(encode_png(examination.mask()))
        if outputs.overlays:
            (outputs.overlays / f"{stem}.jpg").write_bytes(encode_jpeg(examination.overlay(), 90))
        if outputs.explain:
            _explain(examination, model.manifest.labels, outputs.explain / stem)
    except (PhotoError, OSError) as error:
        return file, Diagnosis(status=Status.ERROR, reason=str(error))
    return file, examination.diagnosis


def _explain(examination: Examination, labels: Sequence[str], folder: Path) -> None:
    """Each judged region's steps as numbered pictures, and its feature values as JSON."""
    folder.mkdir(exist_ok=True)
    for index, reading in enumerate(examination.readings):
        if reading:
            prefix = f"region{index}-" if len(examination.readings) > 1 else ""
            crop, mask = examination.crop(index)
            steps = {"region": crop, **reading.steps, "overlay": paint(crop, mask)}
            for number, (name, pixels) in enumerate(steps.items(), 1):
                (folder / f"{prefix}{number}-{name}.png").write_bytes(encode_png(pixels))
            probabilities = dict(zip(labels, reading.probabilities.tolist(), strict=True))
            values = {"probabilities": probabilities, "features": reading.values}
            (folder / f"{prefix}values.json").write_text(json.dumps(values, indent=2))


def _expand(path: str, outputs: Outputs) -> list[str]:
    """A folder's photos, less those that an earlier run wrote below it."""
    folder = Path(path)
    if not folder.is_dir():
        return [path]
    root = folder.resolve()
    below = [out.resolve() for out in outputs.folders if root in out.resolve().parents]
    skipped = {folder / out.relative_to(root) for out in below}
    return [str(photo) for photo in find_photos(folder) if skipped.isdisjoint(photo.parents)] or [
        path
    ]


def unique_stems(files: Sequence[str]) -> list[str]:
    """Each file's stem; a repeat, in any letter case, becomes `stem-2`, `stem-3` and so on."""
    stems = [Path(file).stem for file in files]
    taken = {stem.casefold() for stem in stems}
    repeats: dict[str, int] = {}
    for index, stem in enumerate(stems):
        key = stem.casefold()
        number = repeats[key] = repeats.get(key, 0) + 1
        if number > 1:
            while f"{key}-{number}" in taken:
                number = repeats[key] = number + 1
            stems[index] = f"{stem}-{number}"
            taken.add(f"{key}-{number}")
    return stems
