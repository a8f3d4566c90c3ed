"""Hours, daylight and the battery."""

from datetime import UTC, datetime

import pytest

from leafwatch_device import daemon
from leafwatch_device.board import Board
from leafwatch_device.clock import Clock
from leafwatch_device.overrides import Configuration
from leafwatch_device.schedule import Schedule, sun_degrees
from leafwatch_device.settings import parse
from tests.broker import wait_until
from tests.device.rig import DARK, SMALL, Sensor


def schedule(**table):
    return Schedule(parse({"name": "n", "broker": {"host": "localhost"}, "schedule": table}))


def at(text):
    return datetime.fromisoformat(text).timestamp()


def hours_from_now(start, end):
    hour = datetime.now(UTC).hour
    return {"hours": f"{(hour + start) % 24}:00-{(hour + end) % 24}:00", "timezone": "UTC"}


def board_with(root, **supplies):
    for name, files in supplies.items():
        folder = root / "sys/class/power_supply" / name
        folder.mkdir(parents=True)
        for file, text in files.items():
            (folder / file).write_text(f"{text}\n")
    return Board(root)


@pytest.mark.parametrize(
    ("when", "latitude", "longitude", "degrees"),
    [
        ("2026-06-21T12:02Z", 51.48, 0, 90 - 51.48 + 23.44),
        ("2026-12-21T06:28Z", 23.44, 82.5, 90 - 2 * 23.44),
        ("2026-12-21T12:00Z", -90, 0, 23.44),
    ],
)
def test_the_noon_sun_at_a_solstice_is_where_geometry_puts_it(when, latitude, longitude, degrees):
    assert sun_degrees(at(when), latitude, longitude) == pytest.approx(degrees, abs=0.1)


def test_a_position_limits_captures_to_daylight():
    ratnagiri = schedule(latitude=17, longitude=73.3)
    opens = [ratnagiri.is_open(at(f"2027-03-20T{hour:02}:00+05:30")) for hour in range(24)]
    assert opens == [8 <= hour <= 18 for hour in range(24)]


@pytest.mark.parametrize(
    ("hours", "expected"),
    [(None, range(6, 18)), ("22:00 - 2.00", [0, 1, 22, 23]), ("0:00-24:00", range(24))],
)
def test_set_hours_are_local_and_may_pass_midnight(hours, expected):
    chosen = schedule(hours=hours, timezone="Asia/Kolkata")
    opens = [hour for hour in range(24) if chosen.is_open(at(f"2027-01-05T{hour:02}:00+05:30"))]
    assert opens == list(expected)


def test_only_the_boards_own_battery_slows_the_schedule(tmp_path):
    board = board_with(
        tmp_path,
        hat={"type": "Battery", "capacity": 22},
        mouse={"type": "Battery", "scope": "Device", "capacity": 3},
        mute={"type": "Battery"},
        mains={"type": "Mains"},
    )
    assert board.battery_percent() == 22 and Board(tmp_path / "none").battery_percent() is None
    assert [schedule().interval_seconds(level) for level in (22, 80, None)] == [7200, 1800, 1800]


def test_once_skips_a_turn_on_a_low_battery_and_reports_it(
    broker, peer, make_node, tmp_path, monkeypatch
):
    for name, value in Sensor(tmp_path).env.items():
        monkeypatch.setenv(name, value)
    node = make_node(broker.port, camera=SMALL, schedule={"interval_seconds": 1800})
    board = board_with(tmp_path, hat={"type": "Battery", "capacity": 10})
    for _ in range(2):
        assert daemon.run(
            Configuration.load(node.config), daemon.Hardware(Clock(), board), once=True
        )
    beat = peer.wait_for_heartbeat()
    assert (len(peer.records()), beat.battery_percent, beat.next_heartbeat_seconds) == (1, 10, 7200)


@pytest.mark.parametrize(("true_hours", "records"), [((-2, 2), 1), ((4, 6), 0)])
def test_once_keeps_to_the_collectors_time_not_its_own(
    broker, peer, make_node, tmp_path, true_hours, records
):
    node = make_node(broker.port, camera=SMALL, schedule=hours_from_now(*true_hours))
    node.env |= Sensor(tmp_path).env
    node.skew_clock(12 * 3600)
    assert node.call("run", "--once").returncode == 0
    assert len(peer.records()) == records


def test_hours_are_ignored_once_an_unchecked_clock_puts_them_in_the_dark(
    broker, make_node, tmp_path
):
    node = make_node(broker.port, camera={**SMALL, "retries": 0}, schedule=hours_from_now(-2, 2))
    sensor = Sensor(tmp_path, DARK)
    node.env |= sensor.env
    node.skew_clock(0)
    node.start().wait_for_log("too dark")
    node.skew_clock(12 * 3600)
    before = len(sensor.events("open"))
    wait_until(lambda: len(sensor.events("open")) > before + 2)
