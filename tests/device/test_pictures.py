"""Which pictures are made, kept and paid for."""

from leafwatch.diagnosis import Diagnosis, Region, Status
from leafwatch_device import findings
from leafwatch_device.storage.notes import Notes
from leafwatch_device.storage.pictures import FRAME, Pictures
from leafwatch_device.uplink.allowance import Allowance
from tests.device.rig import SetClock, record

A, B, C = "a" * 32, "b" * 32, "c" * 32


def test_frames_rotate_out_before_any_unsent_picture_is_dropped(tmp_path):
    drops = []
    pictures = Pictures(tmp_path, 250, lambda: drops.append(1))
    for owner, kind in ((A, "crop"), (A, FRAME), (B, FRAME), (B, "crop")):
        assert pictures.add(owner, kind, bytes(100))
    assert not pictures.add(C, FRAME, bytes(100)) and not drops
    assert pictures.add(C, "full", bytes(100)) and len(drops) == 1
    reopened = Pictures(tmp_path, 250, lambda: None)
    assert reopened.next_to_send().record == C and reopened.find(B, "crop")
    assert len(list(tmp_path.iterdir())) == 2


def test_a_record_carries_other_diseases_and_other_leaves_before_repeats():
    def tile(left, status, label, confidence):
        return Region(
            box=(left, 0, left + 100, 100), status=status, label=label, confidence=confidence
        )

    regions = (
        tile(900, Status.HEALTHY, "healthy", 1),
        tile(60, Status.DISEASED, "rust", 0.98),
        tile(0, Status.DISEASED, "rust", 0.99),
        tile(400, Status.DISEASED, "rust", 0.9),
        tile(700, Status.DISEASED, "scab", 0.8),
    )
    diagnosis = Diagnosis(status=Status.DISEASED, label="rust", regions=regions)
    assert findings.worth_a_look(diagnosis) == [2, 4, 3]


def test_a_fixed_camera_sends_a_crop_of_each_finding_once_a_day():
    def is_due(diagnosis, hours):
        return findings.is_due_a_crop(diagnosis, pictured_at, hours * 3600, fixed_camera=True)

    rust, healthy = record(Status.DISEASED, label="rust").diagnosis, record().diagnosis
    pictured_at = {findings.finding(rust): 0, findings.finding(healthy): 0}
    assert [is_due(rust, 1), is_due(rust, 25)] == [False, True]
    assert [is_due(healthy, 25), is_due(healthy, 73)] == [False, True]
    assert is_due(record(Status.DISEASED, label="rust", box=(700, 0, 800, 99)).diagnosis, 1)
    assert is_due(record(Status.UNSURE, label="rust").diagnosis, 1)
    assert not is_due(record(Status.UNUSABLE).diagnosis, 1)


def test_the_cap_refills_with_the_month_but_not_with_a_clock_jump():
    clock = SetClock()
    clock.booted_at = clock.wall() - clock.uptime()
    allowance = Allowance(1, Notes(), clock)
    allowance.spend(900_000)
    assert allowance.allows(50_000) and not allowance.allows_crop()
    clock.wall_seconds += 40 * 86400
    allowance.spend(0)
    assert allowance.left() == 100_000
    clock.advance(40 * 86400)
    allowance.spend(0)
    assert allowance.left() == 1_000_000
