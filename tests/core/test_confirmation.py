import random
import secrets

from leafwatch.confirmation import Rule, confirmed
from leafwatch.diagnosis import Diagnosis, Region, Status
from leafwatch.messages import Record

NOW = 1_800_000_000
ROUND, NARROW = "3c7effffffff7e3c", "1818181818181818"


def leaf(status=Status.DISEASED, label="scab", *, left=0, outline=ROUND, severity=3.0):
    box = (left, 0, left + 100, 100)
    return Region(box=box, status=status, label=label, outline=outline, severity_percent=severity)


def frame(hours_ago, *regions, node="a", clock="good"):
    diagnosis = Diagnosis(status=regions[0].status, regions=regions)
    taken = {"id": secrets.token_hex(16), "taken_at": NOW - hours_ago * 3600, "clock": clock}
    return node, Record(**taken, model="m", model_id="1", diagnosis=diagnosis)


def labels(frames, rule=None):
    return [found.label for found in confirmed(frames, NOW, rule or Rule())]


def two_nodes(hours_ago=1, region=None, **options):
    region = region or leaf()
    return [frame(hours_ago + n, region, node=node, **options) for n, node in enumerate("aab")]


def test_three_captures_on_two_nodes_confirm():
    [found] = confirmed(two_nodes(), NOW)
    assert (found.label, found.captures, found.observations) == ("scab", 3, 2)
    assert not labels(two_nodes()[1:])
    assert not labels(two_nodes(), Rule(captures=4))


def test_many_frames_of_one_leaf_are_one_observation():
    assert not labels([frame(hours, leaf()) for hours in range(40)])


def test_another_leaf_in_the_same_place_is_another_observation():
    assert labels([frame(3, leaf()), frame(2, leaf()), frame(1, leaf(outline=NARROW))])


def test_lesions_that_grow_confirm_but_one_odd_frame_does_not():
    def series(*severities):
        return [frame(9 - n, leaf(severity=value)) for n, value in enumerate(severities)]

    assert labels(series(1, 1.2, 2, 3, 4))
    assert not labels(series(1, 1.2, 1, 1.1, 9))


def test_a_spot_on_two_overlapping_tiles_is_one_observation_whatever_their_order():
    near, far = leaf(severity=1), leaf(left=70, severity=5)
    frames = [frame(4, near, leaf(Status.HEALTHY, left=900)), frame(3, near, far)]
    assert not labels([*frames, frame(2, far, near), frame(1, far, near)])


def test_a_diseased_canopy_confirms_from_one_node():
    tiles = [leaf(left=70 * n) for n in range(6)]
    assert labels([frame(hours, *tiles) for hours in range(3)])


def test_different_diseases_do_not_add_up():
    assert not labels([frame(1, leaf(label=name), node=name) for name in ("scab", "rust", "rot")])


def test_doubt_a_doubtful_clock_and_old_frames_confirm_nothing():
    assert not labels(two_nodes(region=leaf(Status.UNSURE)))
    assert not labels(two_nodes(clock="doubtful"))
    assert not labels(two_nodes(hours_ago=80))


def test_stray_sightings_are_outvoted_by_the_healthy_frames_after_them():
    def healthy(hours):
        return [frame(h, leaf(Status.HEALTHY, "healthy"), node=n) for h in hours for n in "ab"]

    assert not labels(two_nodes(hours_ago=30) + healthy(range(20)))
    assert labels(two_nodes() + healthy(range(10, 60)))


def test_the_order_of_records_does_not_matter():
    rng = random.Random(1)
    frames = [frame(rng.randrange(5), leaf(left=rng.randrange(300))) for _ in range(30)]
    assert confirmed(frames, NOW) == confirmed(rng.sample(frames, 30), NOW) != []
