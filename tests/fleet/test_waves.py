"""The decisions of a rollout, with no broker and no clock."""

import pytest

from leafwatch.updates.wire import Shadow, Stage
from leafwatch_server.fleet.rollout import waves
from leafwatch_server.fleet.rollout.waves import Policy, Release, Rollout, State, Target

NOW = 10_000.0
AGREEING = {"frames": 10, "compared": 10, "old_diseased": 2, "old_ms": 100, "new_ms": 100}


def decide(*targets, queued=5, cleared=False, **policy):
    rollout = Rollout(
        id=1,
        serial=1,
        bundle_id="",
        name="",
        created_at=0,
        policy=Policy(**{"canaries": 2, "wave_size": 3} | policy),
        state=State.RUNNING,
        cleared=cleared,
    )
    return waves.decide(rollout, [*targets, *(Target(node=f"q{n}") for n in range(queued))], NOW)


def node(stage, wave=0, *, ago=0, **fields):
    return Target(node="x", stage=stage, wave=wave, moved_at=NOW - ago, **fields)


def canary(**found):
    return node(Stage.READY, shadow=Shadow(**AGREEING | found))


def test_only_canaries_go_first():
    assert decide() == Release(0, ["q0", "q1"])
    assert decide(canary(), node(Stage.DOWNLOADING)) is None
    assert isinstance(decide(canary(), canary()), waves.Clear)


@pytest.mark.parametrize(
    "stuck",
    [
        node(Stage.OFFLINE),
        node(Stage.WAITING),
        node(Stage.DOWNLOADING, ago=3600),
        node(Stage.READY, ago=120),
    ],
)
def test_canary_that_cannot_report_gets_a_stand_in(stuck):
    assert decide(canary(), stuck) == Release(0, ["q0"])
    assert isinstance(decide(canary(), stuck, queued=0), waves.Clear)


def test_no_node_switches_without_one_shadow_run_and_few_pay_for_trying():
    assert decide(*[node(Stage.READY, ago=3600)] * 6) is None


@pytest.mark.parametrize(
    ("found", "cause"),
    [
        ({"new_ms": 400}, "latency: 4.0 times"),
        ({"new_unsure": 3}, "unsure: 6 of 20 frames"),
        ({"disagreed": 4}, "disagreement: 8 of 20"),
        ({"disagreed": 2, "missed": 2}, "missed disease: 4 of 4"),
    ],
)
def test_shadow_run_outside_a_limit_halts_with_its_figures(found, cause):
    assert cause in decide(canary(**found), canary(**found)).reason


def test_limits_apply_to_the_canaries_together():
    assert isinstance(decide(canary(disagreed=5), canary()), waves.Clear)


def test_one_failed_canary_halts_until_it_is_forgiven():
    assert "no memory" in decide(node(Stage.FAILED, detail="no memory"), max_failed=100).reason
    assert decide(node(Stage.FAILED, forgiven=True)) == Release(0, ["q0", "q1"])


def test_later_failures_halt_past_their_share():
    active, failed = [node(Stage.ACTIVE, 1)] * 9, node(Stage.REVERTED, 1)
    assert decide(*active, failed, cleared=True).wave == 2
    assert "2 of 11 nodes failed" in decide(*active, failed, failed, cleared=True).reason


def test_wave_waits_for_the_one_before_and_for_its_soak():
    assert decide(node(Stage.READY), cleared=True) is None
    assert decide(node(Stage.ACTIVE, ago=30), cleared=True, soak_minutes=1) is None
    released = decide(node(Stage.ACTIVE, ago=90), cleared=True, soak_minutes=1)
    assert released == Release(1, ["q0", "q1", "q2"])


def test_offline_node_gives_up_its_place_and_goes_first_on_its_return():
    wave = node(Stage.DOWNLOADING, 1), node(Stage.ACTIVE, 1), node(Stage.OFFLINE, 1)
    assert decide(*wave, cleared=True) == Release(1, ["q0"])
    back = Target(node="back", wave=0, moved_at=NOW)
    assert decide(*wave, Target(node="new"), back, cleared=True) == Release(1, ["back"])


def test_rollout_stays_open_for_a_node_that_is_offline():
    assert decide(node(Stage.ACTIVE), node(Stage.OFFLINE), queued=0, cleared=True) is None
    assert isinstance(decide(node(Stage.ACTIVE), queued=0, cleared=True), waves.Finish)
