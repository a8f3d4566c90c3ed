"""Scikit-learn pipelines give the same answers as TFLite files."""

import numpy as np
import pytest
from sklearn import preprocessing as scalers
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as LDA
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier as KNN
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, LinearSVC

from leafwatch import LeafwatchError
from leafwatch.pipeline.tflite import Graph
from leafwatch_converter.tflite.estimators import estimator_to_tflite

STANDARD = scalers.StandardScaler()
PIPELINES = [
    (STANDARD, PCA(8), LogisticRegression()),
    (scalers.MinMaxScaler(clip=True), PCA(8, whiten=True), LDA()),
    (scalers.RobustScaler(), LDA(solver="eigen", shrinkage=0.1), KNN(4)),
    (scalers.MaxAbsScaler(), "passthrough", KNN(5, weights="distance")),
    (STANDARD, KNN(3, metric="manhattan")),
    (STANDARD, KNN(3, p=3)),
    (STANDARD, KNN(3, metric="cosine", weights="distance")),
    (STANDARD, SelectKBest(k=6), SVC(kernel="linear")),
    (STANDARD, SVC(kernel="poly", degree=3, coef0=0.5)),
    (STANDARD, LDA(), SVC()),
    (STANDARD, scalers.Normalizer(), SVC(break_ties=True)),
    (SVC(C=10),),
    (STANDARD, LinearSVC()),
    (STANDARD, RidgeClassifier()),
    (STANDARD, GridSearchCV(LogisticRegression(), {"C": [0.1, 1]}, cv=2)),
]


def samples(classes):
    """Classes that overlap, so that close calls and tied votes occur."""
    features, labels = make_classification(
        500, 16, n_informative=8, n_redundant=0, n_classes=classes, shift=20, random_state=0
    )
    return features.astype(np.float32), labels


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("steps", PIPELINES, ids=lambda steps: str(steps[-1]))
def test_every_prediction_matches(steps, classes):
    features, labels = samples(classes)
    pipeline = make_pipeline(*steps).fit(features[:200], labels[:200])
    graph = Graph(estimator_to_tflite(pipeline))
    found = np.array([graph.run(row)[0] for row in features[200:]])
    assert (found.argmax(axis=1) == pipeline.predict(features[200:])).all()
    assert found.sum(axis=1) == pytest.approx(1, abs=1e-4)
    if hasattr(pipeline, "predict_proba"):
        assert found == pytest.approx(pipeline.predict_proba(features[200:]), abs=1e-3)


@pytest.mark.parametrize(
    ("steps", "named"),
    [
        ((RandomForestClassifier(2),), "RandomForestClassifier"),
        ((scalers.PolynomialFeatures(), LDA()), "PolynomialFeatures"),
        ((SVC(kernel="sigmoid"),), "sigmoid"),
        ((KNN(metric="chebyshev"),), "chebyshev"),
    ],
)
def test_an_unsupported_step_is_named(steps, named):
    with pytest.raises(LeafwatchError, match=named):
        estimator_to_tflite(make_pipeline(*steps).fit(*samples(2)))


def test_an_unfitted_classifier_is_refused():
    with pytest.raises(LeafwatchError, match="not a fitted classifier"):
        estimator_to_tflite(SVC())
