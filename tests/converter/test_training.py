import json
import shutil

import cv2
import numpy as np
import pytest

import leafwatch
from leafwatch.bundle import find_bundle
from leafwatch.cli import main
from leafwatch.drawn import draw_leaf
from leafwatch.photos import encode_jpeg, encode_png, find_photos
from leafwatch_converter.folders import read_folder
from leafwatch_converter.splits import folds, hold_out, with_groups

CLASSES = {"Healthy": "healthy", "झुलसा": "blight", "rust": "rust"}


@pytest.fixture(scope="module")
def drawings(tmp_path_factory):
    root = tmp_path_factory.mktemp("drawings")
    for number, (name, label) in enumerate(CLASSES.items()):
        (root / name).mkdir()
        (root / "masks" / name).mkdir(parents=True)
        (root / name / "Thumbs.db").touch()
        for index in range(8):
            drawing = draw_leaf(100 * number + index, label, 0.9, side=256)
            (root / name / f"{index}.JPG").write_bytes(encode_jpeg(drawing.pixels))
            (root / "masks" / name / f"{index}.png").write_bytes(encode_png(drawing.mask))
    return root


@pytest.fixture
def folder(drawings, tmp_path):
    return shutil.copytree(drawings, tmp_path / "photos")


def train(folder, *options):
    out = folder.with_name("pear.leafwatch")
    return main(["train", str(folder), "--out", str(out), *options]), out


def test_a_new_crop_gets_a_small_head_on_the_same_network(folder):
    code, out = train(folder)
    model = leafwatch.load_model(out)
    assert code == 0
    assert model.bundle.part("network") == find_bundle("any").part("network")
    assert (model.manifest.healthy, model.manifest.crop) == ("Healthy", "pear")
    assert any("lesion IoU" in name for name in model.manifest.card.measured)
    for name, label in CLASSES.items():
        diagnosis = model.diagnose(draw_leaf(999, label, 0.9, side=256).pixels)
        assert diagnosis.label == name
        assert diagnosis.status.is_verdict


def test_corrections_of_one_class_do_not_erase_the_others(folder, capsys):
    for name in ("Healthy", "झुलसा", "masks"):
        shutil.rmtree(folder / name)
    code, out = train(folder, "--from", "demo")
    model, base = leafwatch.load_model(out), find_bundle("demo")
    assert code == 0
    assert "old model" in capsys.readouterr().out
    for label in base.manifest.labels:
        assert model.diagnose(draw_leaf(999, label, 0.9).pixels).label == label
    changed = [
        part
        for role, part in model.manifest.node_parts.items()
        if part != base.manifest.parts[role]
    ]
    assert 0 < sum(part.size for part in changed) < 40_000


@pytest.fixture(scope="module")
def fine_tuned(drawings):
    return train(drawings, "--method", "fine-tune", "--option", "steps=2")


def test_fine_tuning_ends_in_a_working_bundle_with_a_new_network(fine_tuned):
    code, out = fine_tuned
    model = leafwatch.load_model(out)
    assert code == 0
    assert model.bundle.part("network") != find_bundle("any").part("network")
    assert model.diagnose(draw_leaf(999, "rust", 0.9, side=256).pixels).label == "rust"


def test_a_fine_tuned_model_still_knows_what_is_no_leaf(fine_tuned, data):
    _, out = fine_tuned
    model = leafwatch.load_model(out)
    found = [model.diagnose(photo).status for photo in find_photos(data / "not-a-leaf/train")]
    assert found.count("no_leaf") > 0.7 * len(found)


def test_every_ordinary_format_can_be_trained_on(folder, data):
    files = sorted((data / "formats").iterdir())
    shutil.copytree(data / "formats", folder / "others", copy_function=shutil.copyfile)
    assert [p.path.name for p in read_folder(folder) if p.label == "others"] == [
        file.name for file in files
    ]
    code, out = train(folder)
    assert code == 0
    model = leafwatch.load_model(out)
    for file in files:
        if not file.name.startswith(("hopper", "Landscape")):
            continue
        scores = model.judge.read(model.leaf_view(file)).probabilities
        assert model.manifest.labels[scores.argmax()] == "others", file.name


def one_class(folder):
    for name in ("rust", "झुलसा"):
        shutil.rmtree(folder / name)


def copies_only(folder):
    for index in range(1, 8):
        shutil.copy(folder / "rust/0.JPG", folder / f"rust/{index}.JPG")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (one_class, "only the class 'Healthy'"),
        (copies_only, "too few photos of the class 'rust'"),
        (lambda folder: (folder / "rust/3.JPG").write_bytes(b"x"), "rust/3.JPG"),
        (lambda folder: (folder / "Healthy").rename(folder / "fine"), "--healthy"),
        (lambda folder: (folder / "rust/3.JPG").rename(folder / "3.JPG"), "in no class folder"),
    ],
)
def test_a_folder_that_cannot_be_trained_on_names_the_cause(spoil, cause, folder, capsys):
    spoil(folder)
    code, out = train(folder)
    assert (code, out.exists()) == (1, False)
    assert cause in capsys.readouterr().err


def test_turned_and_resized_copies_stay_on_one_side_of_every_split(folder):
    original = cv2.imread(str(folder / "rust/0.JPG"))
    cv2.imwrite(
        str(folder / "rust/copy.png"), cv2.resize(np.rot90(original)[::-1] // 2, (400, 400))
    )
    photos = with_groups(read_folder(folder))
    assert len({photo.group for photo in photos}) == len(photos) - 1
    for _, held in folds(photos, 4):
        paths = {photo.path for photo in held}
        assert (folder / "rust/0.JPG" in paths) == (folder / "rust/copy.png" in paths)
        assert {photo.label for photo in held} == set(CLASSES)


def test_a_copy_of_a_test_photo_is_not_trained_on(folder, tmp_path):
    root = tmp_path / "split"
    shutil.copytree(folder, root / "Train")
    (root / "test/RUST").mkdir(parents=True)
    shutil.copy(folder / "rust/0.JPG", root / "test/RUST")
    trained_on, (held,) = hold_out(with_groups(read_folder(root)))
    assert held.label == "rust"
    assert len(trained_on) == 23


def test_evaluate_counts_a_mislabelled_photo_and_pictures_it(folder, capsys):
    shutil.rmtree(folder / "masks")
    (folder / "झुलसा").rename(folder / "blight")
    (folder / "blight/0.JPG").rename(folder / "rust/<b>.jpg")
    page = folder.with_name("report.html")
    assert main(["evaluate", str(folder), "--model", "demo", "--json", "--html", str(page)]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["confusion"]["rust"] == {"rust": 8, "blight": 1}
    blight = report["classes"]["blight"]
    expected = {"precision": 7 / 8, "recall": 1, "specificity": 16 / 17, "f1": 14 / 15}
    assert {name: blight[name]["value"] for name in expected} == pytest.approx(expected, abs=1e-4)
    assert blight["recall"]["low"] == pytest.approx(0.6457, abs=1e-3)  # Wilson's, for 7 of 7
    assert report["balanced_accuracy"]["value"] == pytest.approx((2 + 8 / 9) / 3, abs=1e-4)
    assert page.read_text().count("data:image/jpeg") == 1
    assert "&lt;b&gt;.jpg" in page.read_text()


def test_evaluate_pools_lesion_pixels_against_the_drawn_masks(drawings, capsys):
    assert main(["evaluate", str(drawings), "--model", "demo", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    model = leafwatch.load_model("demo")
    photos = read_folder(drawings)
    found = np.array([model.examine(photo.path).mask() == 2 for photo in photos])
    drawn = np.array([cv2.imread(str(photo.mask), 0) == 2 for photo in photos])
    both = (found & drawn).sum()
    assert report["lesion_iou"]["value"] == pytest.approx(both / (found | drawn).sum(), abs=1e-4)
    assert report["lesion_dice"]["value"] == pytest.approx(
        2 * both / (found.sum() + drawn.sum()), abs=1e-4
    )
    assert report["unknown_classes"] == ["झुलसा"]
