"""Each method from a folder of photos to a diagnosis by a real node."""

import json
import shutil
import sys
from contextlib import closing

import msgspec
import pytest

from leafwatch import cli
from leafwatch.bundle import Bundle, find_bundle
from leafwatch.bundle.manifest import Method
from leafwatch.drawn import draw_leaf
from leafwatch.errors import BundleError, LeafwatchError
from leafwatch.methods import NAMES, kmeans_svm
from leafwatch.methods.description import read_settings
from leafwatch.photos import encode_jpeg
from leafwatch.pipeline.masks import LESION
from leafwatch.pipeline.model import Model
from leafwatch_converter.methods import read_options
from leafwatch_converter.training import train
from tests.device.rig import NodeProcess, Peer

BLIGHTED = draw_leaf(7, "blight", 1, side=256)
# Per method: options for a tiny training, what its card must own up to, and what it explains.
CASES = {
    "kmeans-svm": (["clusters=elbow", "strategy=dag"], "Strategy: dag", "clusters", 25),
    "alexnet": (["weights={file}", "epochs=2"], "the weights in narrow.pth", "segmented", 2),
    "frcnnet": (["side=48", "steps=60"], "model-labelled masks from the model demo", "mask", 173),
    "sidnet-bgwo": (
        ["darknet=none", "alexnet={file}", "side=16", "epochs=2", "folds=2"],
        "DarkNet-53 was left out",
        "ycbcr",
        6,
    ),
    "hobinm-anfis": (["rules=1"], "a* and b* are added", "pulses-16", 124),
}


@pytest.fixture(scope="module")
def bundle(leaves):
    return train(leaves, name="trial", method="kmeans-svm", base="demo").bundle


@pytest.mark.parametrize("name", NAMES)
def test_a_method_trains_explains_itself_and_runs_on_a_node_without_torch(
    name, leaves, narrow_alexnet, broker, tmp_path, capsys
):
    options, admission, step, value_count = CASES[name]
    folder, model = tmp_path / "leaves", str(tmp_path / "trial.leafwatch")
    shutil.copytree(leaves, folder, ignore=shutil.ignore_patterns("masks"))
    settings = [f"--option={option.format(file=narrow_alexnet)}" for option in options]
    command = ["train", str(folder), "--out", model, "--method", name, "--from", "demo"]
    assert cli.main([*command, *settings]) == 0
    assert admission in capsys.readouterr().out
    assert admission in " ".join(find_bundle(model).manifest.card.notes)

    node = NodeProcess(tmp_path / "node", broker.port, model=model)
    node.add_photo("leaf.jpg", encode_jpeg(BLIGHTED.pixels))
    explained = tmp_path / "explained"
    command = ["diagnose", str(node.photos), "--model", model, "--json"]
    assert cli.main([*command, "--explain", str(explained)]) == 0
    here = json.loads(capsys.readouterr().out)
    assert here["label"] in ("healthy", "blight")
    assert list(explained.rglob(f"*{step}.*"))
    (values,) = explained.rglob("*values.json")
    assert len(json.loads(values.read_text())["features"]) == value_count

    for library in ("torch", "sklearn"):
        (tmp_path / f"{library}.py").write_text("raise ImportError('not on a node')")
    node.env["PYTHONPATH"] = str(tmp_path)
    with closing(Peer(broker.port)) as peer:
        finished = node.call("run", "--once")
        assert finished.returncode == 0, finished.stderr
        (record,) = peer.wait_for_records(1)
    assert record.model_id == find_bundle(model).id
    assert (record.diagnosis.label, record.diagnosis.confidence) == (
        here["label"],
        here["confidence"],
    )


def test_kmeans_picks_the_lesions_and_finds_none_on_healthy_leaves(bundle):
    model = Model(bundle)
    examination = model.examine(BLIGHTED.pixels, leaves_across=1)
    found, drawn = examination.mask() == LESION, BLIGHTED.mask == LESION
    assert examination.diagnosis.label == "blight"
    assert (found & drawn).sum() / (found | drawn).sum() > 0.5
    healthy = [model.diagnose(draw_leaf(seed, side=256).pixels) for seed in range(5)]
    assert sum(each.label == "healthy" and each.severity_percent == 0 for each in healthy) >= 3


def test_retraining_from_a_method_leaves_none_of_its_parts_behind(bundle, leaves, tmp_path):
    bundle.changed({"darknet": b"from an earlier method"}).write(tmp_path / "base.leafwatch")
    again = train(leaves, name="again", method="kmeans-svm", base=tmp_path / "base.leafwatch")
    assert set(again.bundle.parts) == set(bundle.parts)


def test_a_node_without_the_extra_is_told_what_to_install(bundle, monkeypatch):
    assert bundle.manifest.extras == ("methods",)
    for module in (kmeans_svm.__name__, "leafwatch.methods.steps.texture"):
        monkeypatch.delitem(sys.modules, module)
    monkeypatch.setitem(sys.modules, "skimage.feature", None)
    with pytest.raises(BundleError, match=r'skimage.*pip install "\.\[methods\]"'):
        Model(bundle)


def test_an_unknown_method_or_damaged_settings_are_refused(bundle):
    with pytest.raises(BundleError, match="no method 'steps'"):
        Model(bundle.changed(classifier=Method("steps")))
    settings = read_settings(Bundle.read(bundle.to_bytes()), kmeans_svm.Settings)
    frozen = msgspec.to_builtins(settings) | {"temperature": 0}
    with pytest.raises(BundleError, match="temperature"):
        Model(bundle.changed(classifier=Method("kmeans-svm", frozen)))


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("kmeans-svm", {"k": "3"}, "no option 'k': it has clusters, strategy"),
        ("kmeans-svm", {"strategy": "all"}, "choose from one-vs-all, one-vs-one, dag"),
        ("frcnnet", {"classifier": "cosine-knn"}, "choose from best, linear-discriminant"),
        ("frcnnet", {"side": "100"}, "multiple of 16"),
        ("alexnet", {"epochs": "many"}, "epochs"),
        ("sidnet-bgwo", {"folds": "1"}, "folds"),
    ],
)
def test_a_wrong_option_is_refused_by_name(name, options, cause):
    with pytest.raises(LeafwatchError, match=cause):
        read_options(name, options)
