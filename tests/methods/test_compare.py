"""`leafwatch compare`: the same folds for every method, and nothing held out is trained on."""

import json
import shutil
from collections import Counter

import pytest

from leafwatch import cli
from leafwatch.bundle import find_bundle
from leafwatch_converter.folders import read_folder
from leafwatch_converter.methods.comparison import divide
from leafwatch_converter.training import plan


def compare(folder, *arguments):
    return cli.main(["compare", str(folder), "--from", "demo", *arguments])


def test_every_photo_is_measured_once_for_the_default_and_each_method(leaves, capsys):
    option = "kmeans-svm.strategy=one-vs-one"
    assert compare(leaves, "--methods=kmeans-svm", "--folds=2", "--option", option, "--json") == 0
    default, method = map(json.loads, capsys.readouterr().out.splitlines())
    assert (default["method"], method["method"]) == ("head", "kmeans-svm")
    for result in (default, method):
        assert result["report"]["photos"] == 20
        assert result["report"]["balanced_accuracy"]["value"] >= 0.8
        assert 0.3 < result["report"]["lesion_iou"]["value"] <= 1
        assert min(result["megabytes"], result["milliseconds"], result["training_seconds"]) > 0
    assert "one-vs-one" in method["notes"][0]


def test_finished_methods_are_shown_when_a_later_one_fails(leaves, capsys):
    assert compare(leaves, "--methods=alexnet", "--folds=1", "--option=alexnet.weights=no.pth") == 1
    shown = capsys.readouterr()
    header, row = shown.out.splitlines()[:2]
    assert "lesion IoU" in header
    assert row.startswith("head") and " MB " in row
    assert "'no.pth': there is no such file" in shown.err


def test_copies_never_lie_on_both_sides_of_a_fold(leaves, tmp_path):
    folder = shutil.copytree(leaves, tmp_path / "leaves")
    for photo in list(folder.glob("*/*.jpg")):
        shutil.copy(photo, photo.with_stem(f"{photo.stem} copy"))
    splits = divide(plan(read_folder(folder), find_bundle("demo")), 3, per_class=8)
    assert sum(len(held) for _, held in splits) == 40
    for trained_on, held in splits:
        assert Counter(photo.label for photo in trained_on) == {"healthy": 8, "blight": 8}
        contents = [{photo.path.read_bytes() for photo in side} for side in (trained_on, held)]
        assert not set.intersection(*contents)


@pytest.mark.parametrize(
    ("argument", "cause"),
    [
        ("--methods=kmeans", "there is no method 'kmeans'"),
        ("--option=hobinm-anfis.speed=2", "no option 'speed'"),
        ("--classes=healthy,scab", "there is no class 'scab'"),
        ("--folds=50", "too few different photos for 50 folds"),
    ],
)
def test_a_mistake_is_refused_before_any_training(argument, cause, leaves, capsys):
    assert compare(leaves, argument) == 1
    shown = capsys.readouterr()
    assert cause in shown.err
    assert not shown.out
