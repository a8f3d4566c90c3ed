"""Whenever a node dies, and whatever its new model does, it goes on diagnosing."""

import itertools
import pickle
import signal
import subprocess
import sys

import psutil
import pytest

from leafwatch import load_model
from leafwatch.bundle import find_bundle
from leafwatch.messages import encode
from leafwatch.updates import trust
from leafwatch.updates.orders import Install, pack
from leafwatch.updates.wire import Offer, Stage
from leafwatch_device.updates import probation, trial
from leafwatch_server.fleet import signing
from leafwatch_server.fleet.folder import FleetFolder
from tests.fleet import one_update
from tests.fleet.one_update import update, updater_on
from tests.fleet.rig import frames, retrained

DEMO = find_bundle("demo").id


@pytest.fixture
def script(tmp_path):
    """Makes the arguments of `update` that follow the card."""
    folder = FleetFolder(tmp_path)
    public_key = signing.make_key(folder)

    def make(bundle, serial=1):
        parcels = pack(bundle)
        order = Install(node="a", serial=serial, parcels=tuple(parcels))
        signed = trust.sign(order, signing.read_key(folder.signing_key))
        return public_key, encode(Offer(serial=serial, signed=signed)), parcels

    return make


@pytest.fixture
def card(tmp_path):
    return tmp_path / "card"


def restart(card):
    return updater_on(card, None, [])


def model_id(updater):
    return find_bundle(updater.model).id


def trials():
    children = psutil.Process().children()
    return [child for child in children if "proving" in str(child.as_dict(["cmdline"]))]


def test_kill_at_each_step_leaves_the_old_model_or_the_new(tmp_path, script):
    played = script(retrained())
    (tmp_path / "script").write_bytes(pickle.dumps(played))
    found = []
    for step in itertools.count():
        card = tmp_path / f"card-{step}"
        command = [sys.executable, one_update.__file__, card, tmp_path / "script", str(step)]
        if not (status := subprocess.run(command, timeout=240).returncode):
            break
        assert status == -signal.SIGKILL
        model = load_model(restart(card).model)
        assert model.diagnose(frames()[1].picture).status == "diseased"
        found.append(model.bundle.id)
        updater, _ = update(card, *played)
        assert model_id(updater) == retrained().id
        assert {path.parent.name for path in card.glob("*/*")} == {"bundles"}
    assert len(found) > 15
    assert [name for name, _ in itertools.groupby(found)] == [DEMO, retrained().id]


def test_model_that_crashes_its_trial_takes_nothing_with_it(card, script):
    def crash():
        for process in trials():
            process.send_signal(signal.SIGKILL)

    updater, progress = update(card, *script(retrained()), crash)
    assert (progress.stage, model_id(updater)) == (Stage.FAILED, DEMO)
    assert "crashed its test" in progress.detail


def test_model_that_hangs_in_its_trial_is_killed(card, script, monkeypatch):
    monkeypatch.setattr(trial, "_SECONDS", 0)
    updater, progress = update(card, *script(retrained()))
    assert "did not end" in progress.detail
    assert (trials(), model_id(updater)) == ([], DEMO)


def test_file_garbled_by_a_power_cut_is_fetched_again(card, script):
    played = script(retrained())
    updater_on(card, played[0], []).receive("update/order", played[1])
    (card / "parcels" / next(iter(played[2])).packed_sha256).write_bytes(bytes(100))
    assert update(card, *played)[1].stage is Stage.ACTIVE


def test_crash_loop_returns_to_the_model_before(card, script):
    update(card, *script(retrained(1), 1))
    update(card, *script(retrained(2), 2))
    for _ in range(probation.MOST_CRASHES + 1):
        updater = restart(card)
        updater.diagnosing()
        updater.close()
    for _ in range(probation.MOST_CRASHES):
        updater = restart(card)
        assert model_id(updater) == retrained(2).id
        updater.succeeded()
        updater.diagnosing()
    assert model_id(restart(card)) == retrained(1).id


def test_proven_model_is_kept_through_rare_crashes(card, script):
    updater, _ = update(card, *script(retrained()))
    for _ in range(probation.PROVEN_AFTER):
        updater.succeeded()
    for _ in range(2 * probation.MOST_CRASHES):
        updater.crashed("a stray fault")
        updater.succeeded()
    assert model_id(updater) == retrained().id


def test_damaged_state_file_falls_back_to_the_settings_model(card, script):
    update(card, *script(retrained()))
    (card / "state.json").write_bytes(b"\0" * 50)
    assert restart(card).model == "demo"
