"""A bundle's features for a folder of photos, to fit a scikit-learn head on."""

import csv
import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from leafwatch.arrays import Floats
from leafwatch.batch import run_all
from leafwatch.bundle import find_bundle
from leafwatch.files import write_atomically
from leafwatch.text import spreadsheet_row
from leafwatch_converter.folders import read_folder
from leafwatch_converter.splits import with_groups


@dataclass(frozen=True)
class Features:
    """A row for each photo."""

    features: Floats
    labels: NDArray[np.str_]
    """The class folder's name, or empty."""
    files: NDArray[np.str_]
    splits: NDArray[np.str_]
    """`train`, `val`, `test`, or empty."""
    groups: NDArray[np.int64]
    """Shared by near-duplicates, which cross-validation must keep together."""

    def write(self, path: Path) -> None:
        """A spreadsheet if the name ends in .csv, else NumPy's .npz."""
        if path.suffix.lower() != ".csv":
            buffer = io.BytesIO()
            np.savez(buffer, **vars(self))
            return write_atomically(path, buffer.getvalue())
        text = io.StringIO()
        sheet = csv.writer(text)
        names = (f"feature_{number}" for number in range(self.features.shape[1]))
        sheet.writerow(["file", "label", "split", "group", *names])
        columns = self.files, self.labels, self.splits, self.groups, self.features
        sheet.writerows(
            [*spreadsheet_row(row), *values] for *row, values in zip(*columns, strict=True)
        )
        return write_atomically(path, text.getvalue().encode("utf-8-sig", "backslashreplace"))


def extract_features(photos: str | Path, model: str | Path = "any") -> Features:
    """Exactly the numbers that a node would give a head for each photo of one leaf."""
    bundle, listed = find_bundle(model), with_groups(read_folder(Path(photos)))
    rows = run_all(
        bundle, lambda own, photo: own.leaf_view(photo.path).features, listed, progress="features"
    )
    return Features(
        features=np.array(list(rows)),
        labels=np.array([photo.label or "" for photo in listed]),
        files=np.array([str(photo.path) for photo in listed]),
        splits=np.array([photo.split or "" for photo in listed]),
        groups=np.array([photo.group for photo in listed]),
    )
