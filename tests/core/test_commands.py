import csv
import json
import signal
import subprocess
import sys

import cv2
import pytest

from leafwatch.cli import main
from leafwatch.photos import encode_jpeg
from leafwatch.survey import unique_stems


@pytest.fixture
def photos(tmp_path, monkeypatch, healthy, blighted):
    monkeypatch.chdir(tmp_path)
    for folder, drawing in (("in/a", healthy), ("in/b", blighted)):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "leaf.jpg").write_bytes(encode_jpeg(drawing.pixels[:480]))
    return tmp_path / "in"


def diagnose(capsys, *arguments):
    code = main(["diagnose", "--model", "demo", "--json", *arguments])
    return code, [json.loads(line) for line in capsys.readouterr().out.splitlines()]


def test_one_bad_file_is_an_error_row_and_the_rest_are_diagnosed(photos, capsys):
    (photos / "a" / "zero.jpg").touch()
    code, rows = diagnose(capsys, "in", "absent.jpg")
    assert code == 1
    assert [(row["file"], row["status"], row["label"]) for row in rows] == [
        ("in/a/leaf.jpg", "healthy", "healthy"),
        ("in/a/zero.jpg", "error", None),
        ("in/b/leaf.jpg", "diseased", "blight"),
        ("absent.jpg", "error", None),
    ]
    assert "empty" in rows[1]["reason"]
    assert rows[2]["regions"][0]["box"] == [0, 0, 512, 480]


def test_a_long_folder_keeps_its_order(photos):
    files = ["in/a/leaf.jpg", "in/b/leaf.jpg", "in/b/leaf.jpg"] * 50
    command = [sys.executable, "-m", "leafwatch", "diagnose", "--model", "demo", "--json", *files]
    rows = [json.loads(line) for line in subprocess.check_output(command, timeout=60).splitlines()]
    assert [row["file"] for row in rows] == files
    assert [row["label"] for row in rows] == ["healthy", "blight", "blight"] * 50


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_leaves_no_worker_behind(stop, photos):
    command = [sys.executable, "-m", "leafwatch", "diagnose", "--json", *["in"] * 5000]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline()
        process.send_signal(stop)
        # The pipes close only when every process that holds them has ended.
        _, errors = process.communicate(timeout=60)
    assert process.returncode in (130, -signal.SIGKILL)
    assert b"Traceback" not in errors


def test_photos_with_one_stem_get_a_mask_and_an_overlay_each(photos, capsys):
    for _ in range(2):  # the second run must not take the first run's pictures for photos
        code, rows = diagnose(capsys, "in", "--masks", "in/masks", "--overlays", "in/overlays")
        assert (code, len(rows)) == (0, 2)
    first, second = (cv2.imread(f"in/masks/{name}.png", -1) for name in ("leaf", "leaf-2"))
    assert first.shape == second.shape == (480, 512)
    assert (first == 2).mean() < 0.001 < 0.01 < (second == 2).mean()
    overlay = cv2.imread("in/overlays/leaf-2.jpg")
    assert overlay[second == 2, 0].mean() > cv2.imread("in/b/leaf.jpg")[second == 2, 0].mean() + 20


def test_a_numbered_stem_never_takes_another_photos_name():
    assert unique_stems(["a/x.jpg", "b/X.png", "x-2.jpg", "c/x.jpg"]) == ["x", "X-3", "x-2", "x-4"]


def test_overlays_never_overwrite_the_photos(photos, capsys):
    before = (photos / "a" / "leaf.jpg").read_bytes()
    assert main(["diagnose", "in/a", "--overlays", "in/a"]) == 1
    assert "overwritten" in capsys.readouterr().err
    assert (photos / "a" / "leaf.jpg").read_bytes() == before


def test_a_file_name_stays_text_in_the_spreadsheet_and_the_terminal(photos, capsys):
    name = "=1+1\x1b[2J पत्ता.JPG"
    (photos / "b" / "leaf.jpg").rename(name)
    assert main(["diagnose", name, "--model", "demo", "--csv", "out.csv"]) == 0
    printed = capsys.readouterr().out
    assert "\x1b" not in printed and "पत्ता" in printed and "blight" in printed
    with open("out.csv", encoding="utf-8-sig", newline="") as sheet:
        (row,) = csv.DictReader(sheet)
    assert (row["file"], row["label"]) == (f"'{name}", "blight")


def test_explain_writes_the_steps_and_the_probabilities(photos, capsys):
    diagnose(capsys, "in/b", "--explain", "why")
    folder = photos.with_name("why") / "leaf"
    assert {file.name for file in folder.iterdir()} == {
        "1-region.png",
        "2-overlay.png",
        "values.json",
    }
    assert json.loads((folder / "values.json").read_text())["probabilities"]["blight"] > 0.5


def test_an_empty_folder_is_an_error(photos, capsys):
    (photos / "none").mkdir()
    code, (row,) = diagnose(capsys, "in/none")
    assert (code, row["reason"]) == (1, "there are no photos in this folder")


def test_models_shows_each_card(capsys):
    assert main(["models"]) == 0
    cards = capsys.readouterr().out
    assert all(text in cards for text in ("mango", "CC BY-NC", "Blind spots", "balanced accuracy"))


def test_bench_times_the_users_own_photo(photos, capsys):
    assert main(["bench", "in/a/leaf.jpg", "--json"]) == 0
    (job,) = json.loads(capsys.readouterr().out)["jobs"]
    assert (job["name"], job["regions"]) == ("in/a/leaf.jpg", 1)


def test_a_command_whose_extra_is_missing_prints_the_install_command():
    code = "import sys; sys.modules['scipy'] = None; import leafwatch.__main__"
    result = subprocess.run([sys.executable, "-c", code, "train"], capture_output=True, text=True)
    assert result.returncode == 1
    assert 'pip install ".[converter]"' in result.stderr
