"""Convert six fine-tuned models, and print the table in docs/convert.md.

Each is calibrated and verified on the `val` photos. The bundle is then compared with its source
on the `test` photos, which took no part in choosing it.
"""

import argparse
import time
from pathlib import Path

from conversion_sources import make
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from leafwatch.bundle import Bundle, find_bundle
from leafwatch.bundle.manifest import Segmenter
from leafwatch.pipeline.tflite import Graph
from leafwatch_converter import convert, extract_features
from leafwatch_converter.folders import read_folder
from leafwatch_converter.importing.formats import open_model
from leafwatch_converter.importing.options import Options
from leafwatch_converter.importing.roles import Role
from leafwatch_converter.tflite.estimators import estimator_to_tflite
from leafwatch_converter.verification.samples import look_at

ROOT = Path(__file__).resolve().parents[1]
MODELS = {
    "mobilenetv2_100.pt2": {"normalize": "imagenet"},
    "mobilenetv3_small_100.safetensors": {"centre_crop": 0},
    "efficientnet_lite0.onnx": {"normalize": "imagenet"},
    "resnet18.safetensors": {"centre_crop": 0},
    "unet.onnx": {"normalize": "unit"},
    "yolo11n-cls.onnx": {},
}


def on_test_photos(model, settings, report, bundle, folder):
    """The photos as taken, with no augmented views."""
    manifest, masks = report.manifest, isinstance(report.kind, Segmenter)
    source = open_model(model, Options(**settings))
    role = Role(source, find_bundle("any"), report.kind, manifest.labels, manifest.healthy)
    samples = look_at((read_folder(folder), []), bundle, whole=masks).calibration
    found = role.node_answers(bundle.part("segmenter" if masks else "classifier"), samples)
    return role.compare(role.source_answers(samples), found, samples)


def row(file, data):
    model, settings = file, MODELS[file.name]
    if file.suffix == ".safetensors":
        model, settings = file.stem, settings | {"weights": file}
    photos = data / ("lesions-coffee" if file.stem == "unet" else "mango")
    out, started = file.with_suffix(".leafwatch"), time.process_time()
    report = convert(model, photos / "val", out, **settings)
    seconds = time.process_time() - started
    out.with_suffix(".txt").write_text(f"{report}\n")
    test = on_test_photos(model, settings, report, Bundle.read(out), photos / "test")
    plain, kept = report.attempts[0].comparison, report.comparison
    return [
        file.name,
        f"{kept.source_score:.1f}",
        f"{plain.agreement:.1f} / {plain.score:.1f}",
        report.method,
        f"{kept.agreement:.1f} / {kept.score:.1f}",
        f"{test.agreement:.1f} / {test.score - test.source_score:+.1f}",
        sum(report.off_xnnpack.values()),
        f"{report.model_bytes / 1e6:.2f}",
        f"{seconds:.0f}",
    ]


def heads(data):
    """Fitted on the `val` photos' features, with two classes and with all."""
    fitted, test = (extract_features(data / "mango" / split) for split in ("val", "test"))
    classifiers = [LogisticRegression(max_iter=500), LinearDiscriminantAnalysis()]
    classifiers += [KNeighborsClassifier(), *(SVC(kernel=k) for k in ("linear", "poly", "rbf"))]
    for classifier in classifiers:
        counts = []
        for labels in (fitted.labels == "healthy", fitted.labels):
            head = make_pipeline(StandardScaler(), PCA(40, random_state=0), classifier)
            graph = Graph(estimator_to_tflite(head.fit(fitted.features, labels)))
            found = head.classes_[[graph.run(values)[0].argmax() for values in test.features]]
            counts.append(f"{(found == head.predict(test.features)).sum()} of {len(found)}")
        print(f"{classifier}: {counts[0]} agree with two classes, {counts[1]} with all")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only the models whose names start so")
    parser.add_argument("--data", type=Path, default=ROOT.parent / "shared/data")
    parser.add_argument(
        "--cache",
        type=Path,
        default=Path.home() / ".cache/leafwatch/conversion",
        help="keeps the fine-tuned models, the bundles and their reports",
    )
    parser.add_argument("--ultralytics", metavar="PYTHON", help="of a venv that has Ultralytics")
    parser.add_argument("--heads", action="store_true", help="check scikit-learn heads instead")
    options = parser.parse_args()
    if options.heads:
        heads(options.data)
        return
    options.cache.mkdir(parents=True, exist_ok=True)
    print("| Model | Source | Plain int8 | Kept | Verified | Test | Off XNNPACK | MB | CPU s |")
    print("|---" * 9 + "|")
    for name in MODELS:
        if not name.startswith(tuple(options.names or [""])):
            continue
        file = options.cache / name
        if not file.exists():
            if name.startswith("yolo") and not options.ultralytics:
                print(f"| {name} | skipped: needs --ultralytics |")
                continue
            make(file, options.data, options.ultralytics)
        print("|", " | ".join(map(str, row(file, options.data))), "|", flush=True)


if __name__ == "__main__":
    main()
