"""Who may say and hear what, on Mosquitto as `server init` configures it."""

import ssl
import stat
import tomllib

import pytest

from leafwatch import LeafwatchError, topics
from leafwatch_server.fleet.access import mosquitto
from tests.broker import wait_until
from tests.fleet.rig import Farm, Plain


@pytest.fixture
def pair(office):
    office.enrol("a")
    office.enrol("b")
    office.start_broker()
    return office


def test_node_cannot_write_as_another_or_command_anyone(pair):
    collector = pair.as_collector().listen("#")
    node = pair.client("a")
    for topic in (
        topics.up("b", "diagnoses"),
        topics.down("b", "update/order"),
        topics.down("a", "receipt"),
        "leafwatch/_orchard/block",
        topics.up("a", "diagnoses"),
    ):
        node.say(topic, b"x")
    wait_until(lambda: collector.heard)
    assert collector.heard == [(topics.up("a", "diagnoses"), b"x")]


def test_node_cannot_read_anothers_commands_or_records(pair):
    node = pair.client("a").listen("#").listen(topics.down("b", "#"))
    collector = pair.as_collector()
    for topic in (topics.down("b", "command"), topics.up("b", "diagnoses"), topics.down("a", "x")):
        collector.say(topic, b"x")
    wait_until(lambda: node.heard)
    assert node.heard == [(topics.down("a", "x"), b"x")]


def test_node_cannot_take_over_anothers_session(pair):
    victim = pair.client("b", client_id="b").listen(topics.down("b", "#"))
    assert pair.client("a", client_id="b").answer == "Success"
    pair.as_collector().say(topics.down("b", "command"), b"x")
    assert wait_until(lambda: victim.heard)
    assert not victim.is_dropped


@pytest.mark.parametrize("login", [(None, None), ("a", "guess"), ("stranger", "guess")])
def test_broker_refuses_whoever_has_no_password(pair, login):
    assert pair.log_in(*login).answer != "Success"
    assert pair.enter_context(Plain(pair.broker.port, *login, None)).answer != "Success"


def test_node_does_not_trust_another_farms_broker(pair, tmp_path):
    with Farm(tmp_path / "other") as other, pytest.raises(ssl.SSLCertVerificationError):
        Plain(pair.port, "a", "secret", other.files.authority)


def test_revoked_node_is_thrown_out_and_stays_out(pair):
    revoked, other = pair.client("a"), pair.client("b")
    assert pair.fleet("revoke", "a") == "Revoked a.\n"
    wait_until(lambda: revoked.is_dropped, what="the broker to drop the node")
    assert pair.client("a").answer != "Success"
    assert not other.is_dropped
    assert "still revoked" in pair.fleet("enroll", "a", "--block", "North")
    assert pair.client("a").answer != "Success"


def test_renewing_ends_the_old_password_on_a_running_broker(pair):
    file = pair.data / "nodes" / "a.toml"
    old = tomllib.loads(file.read_text())["broker"]["password"]
    pair.fleet("enroll", "a", "--block", "North", "--renew")
    wait_until(lambda: pair.client("a").answer == "Success")
    assert pair.log_in("a", old).answer != "Success"


def test_reader_hears_diagnoses_and_commands_nothing(office):
    told = office.fleet("reader", "home-assistant").splitlines()
    user, password = (line.split()[-1] for line in told[:2])
    office.start_broker()
    reader, collector = office.log_in(user, password).listen("#"), office.as_collector().listen("#")
    reader.say(topics.down("a", "command"), b"reader")
    collector.say(topics.down("a", "command"), b"collector")
    collector.say(topics.up("a", "diagnoses"), b"collector")
    wait_until(lambda: reader.heard and len(collector.heard) == 2)
    assert [topic for topic, _ in reader.heard] == [topics.up("a", "diagnoses")]
    assert {payload for _, payload in collector.heard} == {b"collector"}


def test_cloned_card_is_noticed(farm):
    node = farm.node("a", board="first")
    farm.until_reported()
    assert "cloned or moved" not in farm.fleet("list")
    node.stop()
    node.board = "second"
    node.start()
    farm.until(lambda: farm.listed()["a"].cloned)
    assert "cloned or moved" in farm.fleet("list")
    farm.fleet("enroll", "a", "--block", "North", "--renew")
    assert "cloned or moved" not in farm.fleet("list")


def test_secrets_are_private_and_never_printed(office):
    told = office.told + office.fleet("enroll", "a", "--block", "North") + office.fleet("list")
    file, files = office.data / "nodes" / "a.toml", office.files
    for path in (
        file,
        files.signing_key,
        files.authority_key,
        files.certificate_key,
        files.passwords,
    ):
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
    node_password = tomllib.loads(file.read_text())["broker"]["password"]
    for password in (node_password, office.site.settings.broker.password):
        assert password not in told + files.passwords.read_text()
    assert "PRIVATE" not in file.read_text()
    assert f"mosquitto -c {files.mosquitto}" in told


def test_new_address_leaves_enrolled_nodes_working(office):
    office.enrol("old")
    office.fleet("broker", "--host", "LOCALHOST")
    assert 'host = "localhost"' in office.enrol("new").read_text()
    office.start_broker()
    assert office.client("old").answer == "Success"


def test_existing_broker_is_used_without_a_configuration_of_ours(tmp_path, broker):
    with Farm(tmp_path, "--existing-broker", "--no-tls", "--broker-port", broker.port) as farm:
        assert not farm.files.mosquitto.exists()
        farm.start_collector()
        farm.node("a")
        farm.until_reported()
        farm.stop_collector()
        assert set(mosquitto.logins(farm.files)) == {"_collector", "a"}
        assert "Your broker must now take the same change" in farm.fleet("revoke", "a")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--host", "mqtt://farm.example"], "bare name"),
        (["--no-tls"], "--existing-broker"),
        (["--existing-broker", "--broker-user", "me"], "LEAFWATCH_BROKER_PASSWORD"),
        (["--existing-broker", "--broker-ca", __file__], "no certificate"),
        (["--public-key", __file__], "Ed25519"),
    ],
)
def test_bad_set_up_is_named_before_any_key_is_made(tmp_path, options, cause):
    with pytest.raises(LeafwatchError, match=cause):
        Farm(tmp_path, *options)
    assert not (tmp_path / "data" / "fleet").exists()
