"""Turn a person's answer on a region into a review, and reviews into a training folder."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from sqlalchemy import Connection

from leafwatch.bundle.manifest import Manifest
from leafwatch.diagnosis import Status
from leafwatch.errors import LeafwatchError, PhotoError
from leafwatch.photos import Photo, encode_jpeg, shrink
from leafwatch_server import catalogue
from leafwatch_server.corrections import Review
from leafwatch_server.settings import plain
from leafwatch_server.site import Site
from leafwatch_server.store import diagnoses, pictures, reviews
from leafwatch_server.store.diagnoses import Stored

_CROP_SIDE = 384
_MOST_LABEL_BYTES = 200


class Labels:
    """What a region can be called: its model's classes, and those that people have added."""

    NOTHING = "/nothing"
    """The answer for a region with no leaf, or none that can be judged. No label has a slash."""

    def __init__(self, site: Site, db: Connection) -> None:
        self._models: Mapping[str, Manifest] = {
            manifest.name: manifest for manifest in catalogue.manifests(site).values()
        }
        classes = {label for manifest in self._models.values() for label in manifest.labels}
        self._added = [label for label in reviews.labels(db) if label not in classes]

    def choices(self, stored: Stored) -> list[str]:
        manifest = self._models.get(stored.record.model)
        said = [region.label for region in stored.record.diagnosis.regions]
        said += [review.label for review in stored.reviews.values()]
        classes = manifest.labels if manifest else ()
        return list(
            dict.fromkeys(filter(None, [self._healthy(stored), *classes, *said, *self._added]))
        )

    def review(self, stored: Stored, answer: str) -> Review:
        if answer == self.NOTHING:
            return Review("", False)
        typed = plain(answer)
        known = (label for label in self.choices(stored) if plain(label) == typed)
        label = next(known, typed.replace(" ", "_"))
        # The label becomes a folder's name, on any system.
        if (
            not 0 < len(label.encode()) <= _MOST_LABEL_BYTES
            or label[0] == "."
            or any(c in '/\\:*?"<>|' or c < " " for c in label)
        ):
            raise LeafwatchError(
                f"{answer!r} cannot be a label: keep it short, with no leading dot "
                'and none of / \\ : * ? " < > |'
            )
        return Review(label, label == self._healthy(stored))

    def _healthy(self, stored: Stored) -> str:
        if manifest := self._models.get(stored.record.model):
            return manifest.healthy
        regions = stored.record.diagnosis.regions
        return next((r.label for r in regions if r.status is Status.HEALTHY and r.label), "healthy")


def answer(site: Site, answers: Sequence[tuple[str, int, str]], reviewer: str) -> None:
    """Save (record id, region index, label) for each region: all of them, or none."""
    with site.database.writing() as db:
        labels = Labels(site, db)
        for record_id, index, label in answers:
            stored = diagnoses.find(db, record_id)
            if not (stored and 0 <= index < len(stored.record.diagnosis.regions)):
                raise LeafwatchError(f"there is no region {index} in a diagnosis {record_id}")
            review, crop = labels.review(stored, label), crop_of(db, stored, index)
            reviews.save(db, record_id, index, review, crop, reviewer, time.time())


def crop_of(db: Connection, stored: Stored, index: int) -> bytes | None:
    """A region's unpainted JPEG: the one that the node sent, or one cut from the full picture."""
    record = stored.record
    if index == record.pictured and (crop := pictures.read(db, stored.node, record.id, "crop")):
        return crop
    full, diagnosis = pictures.read(db, stored.node, record.id, "full"), record.diagnosis
    if not (full and diagnosis.width > 0 and diagnosis.height > 0):
        return None
    with suppress(PhotoError):
        photo = Photo(full)
        scales = (photo.width / diagnosis.width, photo.height / diagnosis.height) * 2
        edges = zip(diagnosis.regions[index].box, scales, strict=True)
        left, top, right, bottom = (round(edge * scale) for edge, scale in edges)
        if 0 <= left < right <= photo.width and 0 <= top < bottom <= photo.height:
            pixels = photo.crop((left, top, right, bottom), _CROP_SIDE)
            return encode_jpeg(shrink(pixels, _CROP_SIDE), 92)
    return None


def training_files(db: Connection, crop: str | None = None) -> Iterator[tuple[str, bytes]]:
    """(`label/name.jpg`, content) for each reviewed crop."""
    for row in reviews.with_crops(db, crop):
        yield f"{row.label}/tree{row.tree_id}-{row.record_id}-{row.region}.jpg", row.crop


def export(site: Site, folder: Path, crop: str | None = None) -> Counter[str]:
    """Write `training_files` into an empty folder, and count them by label."""
    # A crop left from an earlier export might since have been given another label.
    if folder.exists() and any(folder.iterdir()):
        raise LeafwatchError(f"{folder} is not empty: export to a new folder")
    counts: Counter[str] = Counter()
    with site.database.reading() as db:
        for name, content in training_files(db, crop):
            (file := folder / name).parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)
            counts[file.parent.name] += 1
    if not counts:
        raise LeafwatchError("no such crop has been reviewed yet: use the dashboard's Review page")
    return counts
