"""The accuracy table of docs/models.md, through `diagnose`'s pipeline on the public photo sets."""

import argparse
from pathlib import Path

import cv2
import numpy as np

from leafwatch.batch import run_all
from leafwatch.bundle import SUFFIX, find_bundle
from leafwatch.photos import Photo, encode_jpeg, find_photos, resize
from leafwatch_converter.evaluation import evaluate
from leafwatch_converter.evaluation.intervals import proportion
from leafwatch_converter.folders import read_folder

ROOT = Path(__file__).resolve().parents[1]
CROPS = ("mango", "apple", "guava", "pomegranate-fruit")


def show(measure, **figures):
    text = "; ".join(f"{name.replace('_', ' ')} {figure}" for name, figure in figures.items())
    print(f"{measure}: {text}", flush=True)


def share(estimate):
    return estimate.percent() if estimate else "-"


def verdicts(bundle, sources, make=lambda source: source):
    found = run_all(bundle, lambda model, source: model.diagnose(make(source)), sources)
    return share(proportion([diagnosis.status.is_verdict for diagnosis in found]))


def branch(seed, healthy, diseased, backgrounds):
    """Twelve photos of uneven size, off any grid, before a blurred canopy; one may be diseased."""
    rng = np.random.default_rng(seed)
    photos = list(rng.choice(healthy, 12, replace=False))
    if diseased:
        photos[rng.integers(12)] = rng.choice(diseased)
    frame = cv2.GaussianBlur(resize(Photo(rng.choice(backgrounds)).pixels(), 1240, 940), (0, 0), 4)
    for index, photo in enumerate(photos):
        side = int(rng.integers(230, 290))
        left, top = np.array(divmod(index, 3)) * 300 + rng.integers(0, 340 - side, 2)
        frame[top : top + side, left : left + side] = resize(Photo(photo).pixels(), side, side)
    return encode_jpeg(frame, 90)


def branches(bundle, folder, backgrounds, count):
    photos = find_photos(folder)
    healthy = [photo for photo in photos if photo.parent.name == "healthy"]
    diseased = [photo for photo in photos if photo not in healthy]

    def statuses(sick):
        def judge(model, seed):
            return model.diagnose(branch(seed, healthy, sick, backgrounds)).status

        return np.array(list(run_all(bundle, judge, range(count))))

    with_one, without = statuses(diseased), statuses([])
    show(
        f"{count} frames of 12 apple photos, each way",
        found=share(proportion(with_one == "diseased")),
        diseased_called_healthy=share(proportion(with_one == "healthy")),
        false_alarms=share(proportion(without == "diseased")),
        called_healthy=share(proportion(without == "healthy")),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=ROOT.parent / "shared/data")
    parser.add_argument("--models", type=Path, help="a folder of bundles (default: the built-in)")
    parser.add_argument("--frames", type=int, default=100)
    options = parser.parse_args()
    data = options.data
    bundles = {
        name: find_bundle(options.models / f"{name}{SUFFIX}" if options.models else name)
        for name in ("any", *CROPS)
    }

    def report(model, *folders):
        return evaluate([p for f in folders for p in read_folder(data / f)], bundles[model])

    for model, *folders in (
        *((crop, f"{crop}/test") for crop in CROPS),
        ("mango", "mango-elsewhere/val"),
        ("mango", "mango-on-tree/val", "mango-elsewhere/val"),
        ("any", "apple/test"),
    ):
        found = report(model, *folders)
        show(
            f"{model} on {' and '.join(folders)}",
            balanced_accuracy=share(found.balanced_accuracy),
            answered=share(found.answered),
            healthy_answered=share(found.healthy_answered),
            healthy_or_not=share(found.healthy_or_not),
            diseased_called_healthy=share(found.diseased_called_healthy),
        )
    for model in ("any", "mango"):
        for folder in ("lesions-coffee/test", "lesions-field/test"):
            found = report(model, folder)
            error = found.severity_error_points
            show(
                f"{model} on {folder}",
                IoU=found.lesion_iou.decimal(),
                severity_error=error.decimal() if error else "-",
            )
    non_leaves = find_photos(data / "not-a-leaf/test")
    show(
        "non-leaves given a verdict",
        **{name: verdicts(bundle, non_leaves) for name, bundle in bundles.items()},
    )
    strangers = {
        name: find_photos(data / name / "test")[:: 5 if name == "apple" else 1]
        for name in ("neem", "pomegranate-leaf", "guava", "apple")
    }
    show(
        "other species given a verdict by mango",
        **{name: verdicts(bundles["mango"], photos) for name, photos in strangers.items()},
    )
    show(
        "any on other crops, answered",
        **{
            name: verdicts(bundles["any"], strangers[name]) for name in ("neem", "pomegranate-leaf")
        },
    )
    for crop in CROPS:
        photos = find_photos(data / crop / "test")[::10]
        show(
            f"spoiled {crop} photos given a verdict",
            dark=verdicts(bundles[crop], photos, lambda file: Photo(file).pixels() // 8),
            blurred=verdicts(
                bundles[crop],
                photos,
                lambda file: cv2.GaussianBlur(Photo(file).pixels(), (0, 0), 4),
            ),
        )
    branches(
        bundles["apple"], data / "apple/test", find_photos(data / "canopy/test"), options.frames
    )


if __name__ == "__main__":
    main()
