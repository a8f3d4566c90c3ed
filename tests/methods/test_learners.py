"""What learns from features, run as the TFLite file that a node gets."""

import numpy as np
import pytest
import torch
from sklearn.cross_decomposition import CCA
from sklearn.datasets import make_classification
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC

from leafwatch.methods.voting import class_scores
from leafwatch.pipeline.tflite import Graph
from leafwatch_converter.methods.learners import wolves
from leafwatch_converter.methods.learners.anfis import Anfis, anfis
from leafwatch_converter.methods.learners.classifiers import PRESETS, classifier
from leafwatch_converter.methods.learners.fusion import canonical_directions, fuse_and_halve
from leafwatch_converter.methods.learners.machines import linear_machines
from leafwatch_converter.methods.learners.ranking import entropies, rank_and_fuse
from leafwatch_converter.methods.learners.selection import choose
from leafwatch_converter.methods.learners.table import Reduction, Table, to_file


def table(features, classes):
    return Table(np.float32(features), np.int64(classes), np.arange(len(classes)) % 3)


def run(layers, rows):
    graph = Graph(to_file(rows.shape[1], layers))
    return np.array([graph.run(np.float32(row))[0] for row in rows])


def crossed(count, seed):
    """Two classes in opposite corners, which no line divides."""
    rng = np.random.default_rng(seed)
    corners = rng.choice([-1, 1], (count, 2))
    return table(corners + rng.normal(0, 0.3, corners.shape), corners.prod(axis=1) > 0)


ALL = table(*make_classification(220, 12, n_informative=6, n_classes=4, random_state=0))
KNOWN, NEW = ALL.where(np.arange(160)), ALL.where(np.arange(160, 220))


@pytest.mark.parametrize("name", PRESETS)
def test_each_classifier_says_what_scikit_learn_does(name):
    fitted = PRESETS[name](*KNOWN.features.shape).fit(KNOWN.features, KNOWN.classes)
    scores = run(classifier(name)(KNOWN), NEW.features)
    if isinstance(fitted, SVC):
        assert (scores.argmax(axis=1) == fitted.predict(NEW.features)).all()
    else:
        assert np.exp(scores) == pytest.approx(fitted.predict_proba(NEW.features), abs=1e-3)


@pytest.mark.parametrize("strategy", ["one-vs-all", "one-vs-one", "dag"])
def test_linear_machines_say_what_scikit_learn_does(strategy):
    margins = run(linear_machines(strategy, 1)(KNOWN), NEW.features)
    scores = np.array([class_scores(row, strategy) for row in margins])
    theirs = SVC(kernel="linear", class_weight="balanced")
    theirs = OneVsRestClassifier(theirs) if strategy == "one-vs-all" else theirs
    agree = scores.argmax(axis=1) == theirs.fit(KNOWN.features, KNOWN.classes).predict(NEW.features)
    unbeaten = scores.max(axis=1) > 0.02
    assert agree[unbeaten if strategy == "dag" else ...].mean() > 0.96


def test_canonical_directions_for_two_sets_match_scikit_learn():
    first, second = KNOWN.features[:, :3].astype(float), KNOWN.features[:, 3:7].astype(float)
    ours = np.hstack([first, second]) @ canonical_directions(KNOWN.features[:, :7], (3, 4), 2, 0).T
    theirs = np.hstack(CCA(2, max_iter=5000, tol=1e-12).fit_transform(first, second))
    for mine, other in zip(ours.T, theirs.T, strict=True):
        assert abs(np.corrcoef(mine, other)[0, 1]) == pytest.approx(1, abs=1e-3)


def test_fusion_keeps_half_and_its_file_matches_numpy():
    reduction = fuse_and_halve(KNOWN, (5, 4, 3))
    expected = reduction.of(NEW).features
    assert expected.shape[1] == 3 * 12 // 2
    assert run(reduction.layers, NEW.features) == pytest.approx(expected, abs=1e-3)


def test_a_feature_that_never_moved_in_training_is_ignored():
    reduction = Reduction.standardising(table([[1, 5], [3, 5]], [0, 1]))
    assert run(reduction.layers, np.array([[4, 900]]))[0] == pytest.approx([2, 0], abs=1e-6)


def test_features_are_ranked_by_entropy_within_each_network():
    even, halves, constant = np.arange(16), np.arange(16) // 8, np.zeros(16)
    features = np.float32([constant, even, halves, halves, constant]).T
    assert entropies(features) == pytest.approx([0, 4, 1, 1, 0])
    assert rank_and_fuse(features, (3, 2), 2).tolist() == [1, 2, 3, 4]


def test_each_bit_comes_from_alpha_beta_or_delta_with_equal_chance():
    pack, rng = np.zeros((1, 30_000), bool), np.random.default_rng(0)
    stray = 1 / (1 + np.exp(5))  # the chance of a step when the reach has shrunk to 0
    for leader in np.eye(3, dtype=bool):
        moved = wolves.follow(pack, leader[:, None] | pack, 0, rng)
        assert moved.mean() == pytest.approx(1 / 3 + 2 / 3 * stray, abs=0.01)


def test_wolves_keep_the_features_that_matter_and_drop_noise():
    rows = crossed(150, 0)
    noise = np.random.default_rng(1).normal(0, 2, (150, 8))
    kept = wolves.select_features(table(np.hstack([rows.features, noise]), rows.classes))
    assert kept[:2].all()
    assert kept[2:].sum() <= 3


def test_anfis_gives_the_value_worked_out_by_hand():
    # Rules at 0 and 2 of width 1 and 2, at x = 1: strengths exp(-1/2) and exp(-1/8).
    rules = Anfis(
        torch.tensor([[0.0], [2.0]]),
        torch.tensor([[1.0], [2.0]]).log(),
        torch.tensor([[3.0], [1.0], [-1.0], [0.5]]),  # 3x + 1, and 0.5 - x
    )
    expected = np.average([4, -0.5], weights=np.exp([-1 / 2, -1 / 8]))
    assert run(rules.layers, np.ones((1, 1))).item() == pytest.approx(expected)
    assert (rules.terms(torch.ones(1, 1)) @ rules.consequents).item() == pytest.approx(expected)


def test_the_choice_falls_on_the_learner_that_fits_and_is_calibrated():
    choice = choose(crossed(90, 0), {"a line": classifier("linear-svm"), "ANFIS": anfis(2)})
    assert "ANFIS, the best of 2" in choice.note
    new, graph = crossed(100, 1), Graph(choice.content)
    scores = torch.tensor(np.array([graph.run(row)[0] for row in new.features]))
    confidences, given = (scores / choice.temperature).softmax(dim=1).max(dim=1)
    assert (given.numpy() == new.classes).mean() > 0.95
    assert 0.9 < confidences.mean() < 0.9999


def test_guessing_is_calibrated_to_doubt_because_no_row_checks_its_own_selection():
    rng = np.random.default_rng(0)
    noise, seen = table(rng.normal(size=(90, 200)), rng.integers(2, size=90)), []

    def select(rows):
        seen.append(set(rows.folds.tolist()))
        return Reduction.standardising(rows, np.flatnonzero(wolves.select_features(rows)))

    choice = choose(noise, {"one": classifier("fine-knn")}, select)
    assert seen == [{1, 2}, {0, 2}, {0, 1}, {0, 1, 2}]
    assert choice.temperature > 9


def test_a_sample_of_a_large_table_keeps_every_class_in_every_fold():
    rows = table(np.zeros((3000, 1)), np.arange(3000) < 6).sample(60)
    assert len(rows.classes) <= 60
    assert len(set(zip(rows.classes, rows.folds, strict=True))) == 6
