"""Each image step against a library's result, or a value worked out another way."""

import colorsys

import cv2
import numpy as np
import pytest
import pywt
from scipy import ndimage, stats
from skimage.color import rgb2ycbcr
from skimage.exposure import rescale_intensity
from skimage.feature import local_binary_pattern
from sklearn.cluster import KMeans
from sklearn.metrics import silhouette_score

from leafwatch.drawn import draw_leaf
from leafwatch.methods.steps import kmeans
from leafwatch.methods.steps.colour import to_grey, to_hsi, to_lab, to_ycbcr
from leafwatch.methods.steps.contrast import local_contrast, reduce_haze, stretch
from leafwatch.methods.steps.fuzzy_cmeans import foreground, fuzzy_centres
from leafwatch.methods.steps.mamdani import neuron_constants
from leafwatch.methods.steps.pulses import ITERATIONS, Constants, pulses
from leafwatch.methods.steps.shape import shape_of
from leafwatch.methods.steps.statistics import statistics
from leafwatch.methods.steps.texture import binary_patterns, co_occurrence
from leafwatch.methods.steps.wavelets import denoise
from leafwatch.methods.voting import class_scores

DRAWING = draw_leaf(3, "blight", 1, side=128)
PIXELS, LEAF = DRAWING.pixels, np.minimum(DRAWING.mask, 1)
COLOURS = to_lab(PIXELS)[LEAF > 0][:, 1:]


def blobs(*centres):
    rng = np.random.default_rng(0)
    return np.vstack([rng.normal(centre, 2, (300, 2)) for centre in centres]).astype(np.uint8)


def test_stretch_matches_scikit_image():
    limits = tuple(np.percentile(PIXELS, (1, 99), method="inverted_cdf"))
    expected = rescale_intensity(PIXELS.astype(float), limits, (0, 255))
    assert np.abs(stretch(PIXELS) - expected).max() <= 0.5


def test_local_contrast_matches_the_formula_in_scipy():
    grey = to_grey(PIXELS).astype(float)
    mean, square = (ndimage.uniform_filter(v, 15, mode="mirror") for v in (grey, grey**2))
    gain = np.clip(0.5 * grey.mean() / np.sqrt(square - mean**2), 1, 2)
    expected = np.clip(PIXELS + ((gain - 1) * (grey - mean))[..., None], 0, 255)
    assert np.abs(local_contrast(PIXELS) - expected).max() <= 0.6


def test_haze_reduction_inverts_the_haze_model():
    hazy = np.full((64, 64, 3), (100, 150, 180), np.uint8)
    hazy[0, 0] = 200
    # t = 1 - 0.6 x 100 / 200 = 0.7, and scene = (seen - 200) / 0.7 + 200.
    assert reduce_haze(hazy)[32, 32].tolist() == [57, 129, 171]


def test_ycbcr_matches_scikit_image():
    assert np.abs(to_ycbcr(PIXELS) - rgb2ycbcr(PIXELS)).max() <= 0.6


def test_hsi_of_known_colours():
    colours = np.array([[(255, 0, 0), (0, 120, 0), (30, 30, 240), (90, 90, 90), (0, 0, 0)]], "u1")
    expected = [[0, 255, 85], [85, 255, 40], [170, 178, 100], [0, 0, 90], [0, 0, 0]]
    assert np.abs(to_hsi(colours)[0] - np.array(expected)).max() <= 1
    yellow = to_hsi(np.array([[(200, 200, 20)]], np.uint8))[0, 0, 0]
    assert yellow == pytest.approx(255 * colorsys.rgb_to_hsv(200, 200, 20)[0], abs=0.6)


def test_statistics_match_scipy():
    levels = PIXELS[..., 1][LEAF > 0].astype(float)
    assert statistics(PIXELS, 1, LEAF) == pytest.approx(
        {
            "area": LEAF.mean(),
            "mean": levels.mean(),
            "deviation": levels.std(),
            "entropy": stats.entropy(np.unique_counts(levels).counts, base=2),
            "rms": np.sqrt(np.mean(levels**2)),
            "variance": levels.var(),
            "skewness": stats.skew(levels),
            "kurtosis": stats.kurtosis(levels, fisher=False),
            "harmonic mean": stats.hmean(levels),
        }
    )


def test_co_occurrence_counts_only_pairs_inside_the_region():
    grey = np.array([[0, 32, 255], [0, 32, 255]], np.uint8)
    region = np.array([[1, 1, 0], [1, 1, 0]], np.uint8)
    # Two pairs across are (0, 1), and those down are (0, 0) and (1, 1): each cell has a quarter.
    assert co_occurrence(grey, region) == pytest.approx(
        {"GLCM contrast": 0.5, "GLCM correlation": 0, "GLCM energy": 0.25}
    )


def test_binary_patterns_of_a_region_match_those_of_the_whole_picture():
    grey = to_grey(PIXELS)
    patterns = local_binary_pattern(grey, 8, 1, "nri_uniform")[LEAF > 0]
    expected = np.histogram(patterns, np.arange(60), density=True)[0]
    assert list(binary_patterns(grey, LEAF).values()) == pytest.approx(expected, abs=0.005)


def test_shape_is_that_of_the_largest_piece():
    region = np.zeros((200, 200), np.uint8)
    cv2.ellipse(region, (100, 100), (30, 80), 0, 0, 360, 1, -1)
    region[:5, :5] = 1
    found = shape_of(region)
    assert found.pop("shape orientation") == pytest.approx(0, abs=0.01)
    expected = [np.pi * 30 * 80, 363.4, 160, 60, np.pi / 4]  # Ramanujan's perimeter
    assert list(found.values()) == pytest.approx(expected, rel=0.06)


@pytest.mark.parametrize("count", [2, 3, 5])
def test_kmeans_is_a_fixed_point_of_scikit_learns_and_nearly_its_best(count):
    centres, members = kmeans.cluster(COLOURS, count)
    points = COLOURS.astype(float)
    continued = KMeans(count, init=centres, tol=0).fit(points)
    assert continued.cluster_centers_ == pytest.approx(centres, abs=1e-3)
    assert (continued.labels_ == members).all()
    assert continued.inertia_ <= 1.1 * KMeans(count, n_init=10, random_state=0).fit(points).inertia_


def test_kmeans_gives_fewer_clusters_when_there_are_too_few_colours():
    centres, members = kmeans.cluster(np.array([(9, 9), (9, 9), (50, 20)], np.uint8), 5)
    assert centres[members].tolist() == [[9, 9], [9, 9], [50, 20]]
    assert len(centres) == 2


def test_silhouette_matches_scikit_learn():
    sample = COLOURS[::10]
    members = kmeans.cluster(sample, 4)[1]
    expected = silhouette_score(sample.astype(float), members)
    assert kmeans.silhouette(sample, members) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("choose", [kmeans.count_by_elbow, kmeans.count_by_silhouette])
def test_the_number_of_plain_clusters_is_found(choose):
    assert choose(blobs((60, 60), (140, 70))) == 2
    assert choose(blobs((60, 60), (140, 70), (105, 130))) == 3
    assert choose(np.full((50, 2), 7, np.uint8)) == 2


def test_denoising_matches_pywavelets_soft_threshold_and_removes_noise():
    clean = np.kron([[60, 180], [180, 60]], np.ones((32, 32)))
    noisy = (clean + np.random.default_rng(0).normal(0, 4, clean.shape)).round().astype(np.uint8)
    levels = pywt.swt2(noisy + 1e-9 * np.random.default_rng(1).random(clean.shape), "haar", 2)
    shrunk = [
        (smooth, tuple(pywt.threshold(detail, threshold, "soft") for detail in details))
        for (smooth, details), threshold in zip(levels, (5.533, 5.587), strict=True)
    ]
    assert np.abs(denoise(noisy) - pywt.iswt2(shrunk, "haar")).max() <= 0.51
    assert (denoise(noisy) - clean).std() < 0.5 * (noisy - clean).std()


def test_fuzzy_cmeans_matches_the_textbook_rounds_on_every_pixel():
    levels = to_grey(PIXELS).ravel().astype(float)
    memberships = np.random.default_rng(0).dirichlet((1, 1), len(levels)).T
    for _ in range(150):
        centres = memberships**2 @ levels / (memberships**2).sum(axis=1)
        distances = np.abs(levels - centres[:, None])
        memberships = 1 / ((distances[:, None] / distances) ** 2).sum(axis=1)
    assert fuzzy_centres(to_grey(PIXELS)) == pytest.approx(sorted(centres), abs=0.2)


@pytest.mark.parametrize(("leaf_level", "background"), [(60, 220), (140, 10)])
def test_the_leaf_is_found_on_paper_and_on_black_but_not_in_a_far_corner(leaf_level, background):
    grey = np.where(LEAF, leaf_level, background).astype(np.uint8)
    grey[:3, :3] = leaf_level
    rough = cv2.erode(LEAF, np.ones((3, 3), np.uint8))
    assert np.mean(foreground(grey, rough) != LEAF) < 0.0005


def test_mamdani_gives_the_papers_worked_point():
    assert neuron_constants(0.7941) == pytest.approx((0.77, 0.81, 18.6))


def test_mamdani_blends_the_rules_where_both_fire():
    assert neuron_constants(0.1) == pytest.approx((0.70, 0.75, 15))
    # At 0.55, LOW fires 1/12 and HIGH 1/4. The centroid of their union, a polygon, is by
    # the shoelace formula.
    x, y = np.array(
        [(-1, 0), (-11 / 12, 1 / 12), (1 / 12, 1 / 12), (1 / 4, 1 / 4), (7 / 4, 1 / 4), (2, 0)]
    ).T
    cross = x * np.roll(y, -1) - np.roll(x, -1) * y
    centroid = ((x + np.roll(x, -1)) @ cross) / (3 * cross.sum())
    assert neuron_constants(0.55).h == pytest.approx(15 + 3.6 * centroid, abs=1e-3)


def test_pulses_match_the_equations_run_one_neuron_at_a_time():
    grey = np.random.default_rng(0).integers(256, size=(5, 6), dtype=np.uint8)
    region = np.ones_like(grey)
    region[0, :2] = 0
    f, g, h = constants = Constants(0.77, 0.81, 18.6)
    neurons = [tuple(place) for place in np.argwhere(region)]
    activity, threshold = dict.fromkeys(neurons, 0.0), dict.fromkeys(neurons, 1.0)
    fired, total = set(), 0
    for spent, found in enumerate(pulses(grey, region, constants)):
        for i, j in neurons:
            squares = [(i - k) ** 2 + (j - m) ** 2 for k, m in fired]
            linked = 0.1 * squares.count(1) + 0.05 * squares.count(2)
            charge = grey[i, j] / 255 * (1 - spent / ITERATIONS)
            activity[i, j] = f * activity[i, j] + charge + linked
            threshold[i, j] = g * threshold[i, j] + h * ((i, j) in fired)
        fired = {place for place in neurons if activity[place] > threshold[place]}
        total += len(fired)
        assert {tuple(place) for place in np.argwhere(found)} == fired
    assert total > 2 * len(neurons)


def test_the_vote_and_the_graph_settle_a_circle_differently():
    circle = np.array([1, -1, 1], np.float32)  # 0 beats 1, 2 beats 0, 1 beats 2
    assert class_scores(circle, "one-vs-one").argmax() == 0  # a tie goes to the first
    assert class_scores(circle, "dag").argmax() == 1  # 2 puts 0 out, and then loses to 1
    assert np.ptp(class_scores(circle, "dag")) < 0.1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("level", [0, 255])
def test_an_even_picture_and_a_lone_pixel_give_numbers(level):
    even, dot = np.full((16, 16, 3), level, np.uint8), np.zeros((16, 16), np.uint8)
    dot[0, 0] = 1
    for step in (stretch, local_contrast, reduce_haze):
        assert (step(even) == level).all()
    grey = denoise(to_grey(even))
    assert foreground(grey, dot).any()
    found = statistics(even, 0, dot) | co_occurrence(grey, dot) | binary_patterns(grey, dot)
    assert np.isfinite(list((found | shape_of(dot)).values())).all()
