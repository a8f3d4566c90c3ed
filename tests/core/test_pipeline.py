import cv2
import numpy as np
import pytest

from leafwatch import LeafwatchError
from leafwatch.drawn import LABELS, draw_leaf
from leafwatch.photos import resize
from leafwatch.pipeline import regions


def overlap(found, wanted):
    return (found & wanted).sum() / (found | wanted).sum()


@pytest.fixture(scope="module")
def branch(healthy, blighted):
    """Four leaves by three, with one blighted: the third of the middle row."""
    leaves = [draw_leaf(20 + index, side=288).pixels for index in range(12)]
    clean = np.vstack([np.hstack(leaves[row : row + 4]) for row in (0, 4, 8)])
    sick = clean.copy()
    sick[288:576, 576:864] = resize(blighted.pixels, 288, 288)
    return clean, sick


@pytest.mark.parametrize("label", LABELS)
def test_each_drawn_disease_is_named(label, demo):
    diagnosis = demo.diagnose(draw_leaf(7, label, 0.8).pixels)
    assert diagnosis.label == label
    assert diagnosis.status == ("healthy" if label == "healthy" else "diseased")


def test_masks_and_severity_match_the_drawing(demo, blighted):
    examination = demo.examine(blighted.pixels)
    mask, exact = examination.mask(), blighted.mask
    assert overlap(mask > 0, exact > 0) > 0.85
    assert overlap(mask == 2, exact == 2) > 0.65
    severity = 100 * (exact == 2).sum() / (exact > 0).sum()
    assert examination.diagnosis.severity_percent == pytest.approx(severity, rel=0.4)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda p: p // 9, "dark"),
        (lambda p: cv2.GaussianBlur(p, (0, 0), 8), "blurred"),
        (lambda p: cv2.blur(p, (61, 1)), "blurred"),
        (lambda p: np.dstack([p[..., 1]] * 3), "grey"),
        (lambda p: np.full_like(p, 255), "overexposed"),
        (lambda p: resize(p, 40, 40), "too small"),
    ],
)
def test_a_spoiled_frame_is_unusable_and_says_why(spoil, cause, demo, healthy):
    diagnosis = demo.diagnose(spoil(healthy.pixels))
    assert (diagnosis.status, diagnosis.label, diagnosis.severity_percent) == (
        "unusable",
        None,
        None,
    )
    assert cause in diagnosis.reason


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [(lambda p: p // 60, "too dark"), (lambda p: cv2.GaussianBlur(p, (0, 0), 25), "blurred")],
)
def test_a_fixed_camera_is_told_why_it_sees_no_leaf(spoil, cause, demo, branch):
    diagnosis = demo.diagnose(spoil(branch[0]), leaves_across=4)
    assert diagnosis.status == "unusable"
    assert diagnosis.reason.startswith(cause)


def test_leaves_too_small_to_judge_say_move_closer(demo, branch):
    diagnosis = demo.diagnose(resize(branch[0], 320, 240), leaves_across=4)
    assert diagnosis.status == "unusable"
    assert "move closer" in diagnosis.reason


@pytest.mark.parametrize("leaves_across", [4, None])
def test_one_diseased_leaf_among_twelve_is_found_and_placed(leaves_across, demo, branch):
    diagnosis = demo.diagnose(branch[1], leaves_across=leaves_across)
    assert (diagnosis.status, diagnosis.label) == ("diseased", "blight")
    assert 0 < diagnosis.incidence_percent < 50
    for left, top, right, bottom in (r.box for r in diagnosis.regions if r.status == "diseased"):
        assert left < 864 and right > 576 and top < 576 and bottom > 288


def test_disease_too_far_off_to_name_keeps_its_branch_from_being_healthy(demo, branch):
    def with_far_corner(label):
        far = [draw_leaf(40 + index, label, 1, side=72).pixels for index in range(16)]
        frame = branch[0].copy()
        frame[:288, :288] = np.vstack([np.hstack(far[row : row + 4]) for row in range(0, 16, 4)])
        return demo.diagnose(frame, leaves_across=4)

    clean, sick = with_far_corner("healthy"), with_far_corner("blight")
    assert "too far" in sick.regions[0].reason
    assert (clean.status, sick.status) == ("healthy", "unsure")


def test_a_healthy_branch_raises_no_alarm(demo, branch):
    assert demo.diagnose(branch[0], leaves_across=4).status == "healthy"


def test_nothing_in_an_ignored_area_is_judged(demo, branch):
    examination = demo.examine(branch[1], leaves_across=4, ignore=[(0.5, 0, 1, 1)])
    assert examination.diagnosis.diseased_regions == 0
    assert examination.diagnosis.healthy_regions > 0
    assert examination.mask()[:, 600:].mean() < 0.02


def test_a_small_leaf_in_a_large_photo_is_cropped_before_resizing(demo, blighted):
    paper = np.full((1500, 2000, 3), (205, 205, 215), np.uint8)
    np.copyto(paper[700:1212, 300:812], blighted.pixels, where=blighted.mask[..., None] > 0)
    examination = demo.examine(paper)
    left, _, right, _ = examination.diagnosis.regions[0].box
    assert right - left < 800
    assert overlap(examination.mask()[700:1212, 300:812] == 2, blighted.mask == 2) > 0.6


@pytest.mark.parametrize("size", [(4000, 3000), (3000, 4000), (1001, 97), (640, 641)])
@pytest.mark.parametrize("across", [1.5, 4, 17.3])
def test_tiles_cover_the_whole_frame_and_stay_inside_it(size, across):
    covered = np.zeros(size[::-1], bool)
    for left, top, right, bottom in regions.tiles(*size, across):
        assert 0 <= left < right <= size[0] and 0 <= top < bottom <= size[1]
        covered[top:bottom, left:right] = True
    assert covered.all()


@pytest.mark.parametrize("across", [0, -1, 1e9, float("nan")])
def test_a_senseless_scale_is_refused(across, demo, healthy):
    with pytest.raises(LeafwatchError, match="leaves across"):
        demo.diagnose(healthy.pixels, leaves_across=across)
