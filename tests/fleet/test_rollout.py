"""Rollouts from the command line, through the collector and Mosquitto, to nodes' updaters."""

import json
import shutil

import pytest

from leafwatch import LeafwatchError, topics
from leafwatch.bundle import Bundle, find_bundle
from leafwatch.updates import wire
from leafwatch_server.commands import fleet
from tests.fleet.rig import (
    Farm,
    MeteredRelay,
    enlarged,
    failing_its_test,
    mislabelled,
    printed,
    retrained,
)
from tests.server.postgres import Postgres

DEMO = find_bundle("demo").id
QUICK = "--answer-seconds", 2


def test_canary_then_waves_then_one_step_back(farm):
    nodes = [farm.node(name) for name in "abc"]
    elsewhere = farm.node("d", block="South")
    farm.roll_out(retrained(), "--block", "north", "--wave-size", 1)
    order = []

    def finished():
        stages = farm.stages()
        order.extend(n for n, stage in stages.items() if stage == "active" and n not in order)
        assert sum(stage not in ("queued", "active") for stage in stages.values()) <= 1
        return farm.rollout().state == "finished"

    farm.until(finished)
    targets = farm.targets()
    assert [targets[name].wave for name in order] == [0, 1, 2]
    assert [bool(targets[name].shadow) for name in order] == [True, False, False]
    assert {node.model_id for node in nodes} == {retrained().id}
    assert elsewhere.received == []
    farm.fleet("export", "a", "--out", farm.folder / "current.leafwatch")
    assert "examples" in Bundle.read(farm.folder / "current.leafwatch").parts
    assert "examples" not in find_bundle(nodes[0].updater.model).parts

    fetched = [node.chunk_bytes for node in nodes]
    farm.fleet("rollback", "--node", "a")
    farm.until(lambda: farm.stages() == {"a": "recalled", "b": "active", "c": "active"})
    farm.fleet("rollback")
    farm.until(lambda: set(farm.stages().values()) == {"recalled"})
    assert {node.model_id for node in nodes} == {DEMO}
    assert [node.chunk_bytes for node in nodes] == fetched


def test_head_update_costs_under_50_kb_and_about_what_was_shown(farm):
    relay = MeteredRelay(farm.port)
    farm.callback(relay.close)
    farm.node("a", crop="mango", port=relay.port)
    farm.until_reported()
    relay.billed = 0
    shown = farm.roll_out(retrained(base="mango"), "--all", "--canaries", 0).splitlines()[1].split()
    farm.until_state("finished")
    assert relay.billed < 50_000
    assert shown[2] == "KB"
    assert int(shown[1]) * 1000 == pytest.approx(relay.billed, rel=0.15)


def test_bad_model_halts_at_the_canary_and_says_why(farm):
    nodes = [farm.node(name) for name in "abc"]
    farm.roll_out(mislabelled(), "--all")
    farm.until_state("halted")
    assert "The shadow run is outside its limits" in farm.fleet("status")
    assert sorted(farm.stages().values()) == ["queued", "queued", "ready"]
    assert sum(bool(node.received) for node in nodes) == 1
    assert all(node.models_run == [DEMO] for node in nodes)
    with pytest.raises(LeafwatchError, match="--anyway"):
        farm.fleet("resume")
    farm.fleet("resume", "--anyway")
    farm.until_state("finished")
    assert {node.model_id for node in nodes} == {mislabelled().id}


def test_canary_that_fails_halts_and_a_new_rollout_takes_over(farm):
    nodes = [farm.node(name) for name in "ab"]
    farm.roll_out(failing_its_test(), "--all")
    farm.until_state("halted")
    assert "known-answer" in json.loads(farm.fleet("status", "--json"))["reason"]
    farm.roll_out(retrained(), "--all")
    farm.until_state("finished")
    assert sorted(farm.stages(1).values()) == ["failed", "superseded"]
    assert {node.model_id for node in nodes} == {retrained().id}


def test_offline_node_stalls_nobody_and_catches_up_after_a_collector_restart(farm):
    absent = farm.node("a", online=False)
    farm.node("b")
    farm.roll_out(retrained(), "--all", *QUICK)
    farm.until(lambda: farm.stages() == {"a": "offline", "b": "active"})
    farm.stop_collector()
    farm.broker.lose_sessions()
    farm.start_collector()
    absent.start()
    farm.until_state("finished")
    assert absent.model_id == retrained().id

    absent.stop()
    farm.fleet("rollback")
    farm.until(lambda: farm.stages() == {"a": "recalling", "b": "recalled"})
    absent.start()
    farm.until(lambda: farm.stages()["a"] == "recalled")
    assert absent.model_id == DEMO


def test_download_cut_at_90_percent_sends_only_the_rest(farm):
    node = farm.node("a")
    farm.roll_out(enlarged(400_000), "--all", "--canaries", 0)
    size = farm.targets()["a"].size
    node.accepts = lambda kind, payload: node.chunk_bytes < 0.9 * size
    farm.until(lambda: node.chunk_bytes >= 0.9 * size)
    node.stop()
    farm.stop_collector()
    kept = sum(path.stat().st_size for path in (node.folder / "parcels").iterdir())
    assert 0.9 * size <= kept < size

    node.accepts, node.received = lambda kind, payload: True, []
    farm.start_collector()
    node.start()
    farm.until_state("finished")
    assert node.chunk_bytes == size - kept
    assert node.model_id == enlarged(400_000).id


def test_lost_messages_are_asked_for_again(farm):
    node, lost = farm.node("a", retry_seconds=1), set()

    def loses_the_first_of_each_kind(kind, payload):
        kind = kind.split("/")[1]
        return kind in lost or lost.add(kind)

    node.accepts = loses_the_first_of_each_kind
    farm.roll_out(retrained(), "--all", *QUICK)
    farm.until_state("finished")
    assert (lost, node.model_id) == ({"order", "chunk", "ask"}, retrained().id)


def test_paused_rollout_lets_no_node_switch(farm):
    node = farm.node("a")
    farm.roll_out(retrained(), "--all", "--canaries", 0)
    farm.until(lambda: node.chunk_bytes == farm.targets()["a"].size)
    farm.fleet("pause")
    farm.until(lambda: farm.stages()["a"] == "ready")
    farm.stop_collector()
    farm.start_collector()
    farm.node("b")
    farm.until_reported()
    assert (farm.rollout().state, node.model_id) == ("paused", DEMO)
    farm.fleet("resume")
    farm.until_state("finished")
    assert node.model_id == retrained().id


def test_download_waits_for_the_data_cap(farm):
    node = farm.node("a", retry_seconds=1)
    node.allowance = 10_000
    farm.roll_out(retrained(), "--all", *QUICK)
    farm.until(lambda: farm.stages()["a"] == "waiting")
    assert "data cap leaves 10 KB" in farm.fleet("status")
    assert node.chunk_bytes == 0
    node.allowance = 100_000
    farm.until_state("finished")


def test_canary_waits_for_a_frame_with_a_leaf(farm):
    node = farm.node("a", frame_count=0, retry_seconds=1)
    farm.roll_out(retrained(), "--all")
    farm.until(lambda: farm.stages()["a"] == "ready")
    assert "no recent frame shows a leaf" in farm.fleet("status")
    node.frame_count = 2
    node.updater.succeeded()
    farm.until_state("finished")
    assert farm.targets()["a"].shadow.frames == 2


def test_reflashed_card_gets_its_model_again_and_a_crash_loop_is_reported(farm):
    node = farm.node("a")
    farm.roll_out(retrained(), "--all")
    farm.until_state("finished")
    node.stop()
    shutil.rmtree(node.folder)
    node.start()
    farm.until(lambda: node.models_run == [DEMO, retrained().id] * 2)
    farm.until_state("finished")

    node.link.close()  # so that the collector has only the next heartbeat to go by
    for _ in range(3):
        node.updater.crashed("out of memory")
    node.start()
    farm.until_state("halted")
    assert "out of memory" in farm.rollout().reason
    assert node.model_id == DEMO


def test_rollout_and_rollback_on_postgresql(tmp_path):
    with Postgres() as postgres, Farm(tmp_path, "--database", postgres.new_database()) as farm:
        farm.start_broker()
        farm.start_collector()
        node = farm.node("a", board="first")
        farm.roll_out(retrained(), "--all")
        farm.until_state("finished")
        assert "verdicts changed" in farm.fleet("status")
        farm.fleet("rollback")
        farm.until(lambda: farm.stages() == {"a": "recalled"})
        assert node.models_run == [DEMO, retrained().id, DEMO]


def test_signing_key_can_stay_off_the_collector(tmp_path):
    with Farm(tmp_path / "keeper") as keeper:
        key, public = keeper.files.signing_key, keeper.files.public_key
    request, signed = tmp_path / "request.json", tmp_path / "signed.json"
    with Farm(tmp_path, "--public-key", public) as farm, Farm(tmp_path / "other") as other:
        farm.start_broker()
        farm.start_collector()
        node = farm.node("a")
        assert "waits for its signatures" in farm.roll_out(retrained(), "--all")
        farm.fleet("request", "--out", request)

        def sign(model, key):
            printed(fleet.main, "sign", request, "--model", model, "--key", key, "--out", signed)

        with pytest.raises(LeafwatchError, match="another model"):
            sign("demo", key)
        sign(tmp_path / "new.leafwatch", other.files.signing_key)
        with pytest.raises(LeafwatchError, match="not signed by the key"):
            farm.fleet("submit", signed)
        assert farm.stages() == {"a": "queued"}
        sign(tmp_path / "new.leafwatch", key)
        farm.fleet("submit", signed)
        farm.until_state("finished")
        farm.fleet("rollback")
        farm.until(lambda: node.models_run == [DEMO, retrained().id, DEMO])
        assert not farm.files.signing_key.exists()


def test_model_for_another_crop_or_newer_software_is_not_sent(farm):
    old = farm.node("old", software="0.0.9")
    farm.until_reported()
    unheard = farm.node("unheard", software="0.0.9", online=False)
    farm.enrol("mango", crop="Mango")
    for name, cause in (("mango", "it watches mango"), ("old", "it has Leafwatch 0.0.9")):
        with pytest.raises(LeafwatchError, match=cause):
            farm.roll_out(retrained(), "--node", name)
    assert farm.roll_out(retrained(), "--all", *QUICK).count("left out") == 2
    farm.until(lambda: farm.stages() == {"unheard": "offline"})
    unheard.start()
    farm.until(lambda: farm.stages() == {"unheard": "refused"})
    assert old.received == []
    assert wire.OFFER not in dict(unheard.received)


def test_node_outside_a_rollout_gets_no_chunk_and_bad_reports_stop_nothing(farm):
    farm.enrol("b")
    node = farm.node("a")
    outsider = farm.client("b").listen(topics.down("b", "update/#"))
    farm.roll_out(retrained(), "--node", "a")
    serial = farm.rollout().serial
    farm.until(lambda: node.received)
    parcel = json.loads(node.received[0][1])["signed"]["order"]["parcels"][0][2]
    for kind, payload in [
        (wire.WANT, json.dumps({"serial": serial, "parcel": parcel, "offset": 0, "left": 1})),
        (wire.PROGRESS, json.dumps({"serial": serial, "stage": "failed"})),
        (wire.PROGRESS, json.dumps({"serial": 2**70, "stage": "active"})),
        (wire.WANT, b"\xff"),
    ]:
        outsider.say(topics.up("b", kind), payload)
    farm.until_state("finished")
    assert outsider.heard == []


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["rollout", "demo"], "choose nodes, blocks or all"),
        (["rollout", "demo", "--node", "z"], "no node 'z'"),
        (["rollout", "demo", "--block", "East"], "there are North"),
        (["rollout", "mango", "--all"], "no node to update .a: it watches demo"),
        (["rollout", __file__, "--all"], "not a whole Leafwatch bundle"),
        (["rollout", "demo", "--all", "--wave-size", "0"], "wave-size: Expected `int` >= 1"),
        (["rollout", "demo", "--all", "--max-failed", "nan"], "max-failed"),
        (["rollback"], "no rollout yet"),
        (["pause", "99999999999999999999"], "there is no rollout 9"),
    ],
)
def test_mistaken_command_names_its_cause(office, arguments, cause):
    office.enrol("a")
    with pytest.raises(LeafwatchError, match=cause):
        office.fleet(*arguments)


def test_dry_run_starts_nothing(office):
    office.enrol("a")
    assert "to 1 node, about" in office.roll_out(retrained(), "--all", "--dry-run")
    with pytest.raises(LeafwatchError, match="no rollout yet"):
        office.rollout()
