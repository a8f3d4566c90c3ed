"""The settings file as people type it, and the collector's changes over it."""

import re
from pathlib import Path

import pytest

from leafwatch_device.overrides import Configuration
from leafwatch_device.settings import Settings, SettingsError

BASE = 'name = "tree-1"\nstate = "state"\n[broker]\nhost = "farm.example"\n'


@pytest.fixture
def load(tmp_path):
    def loaded(text, encoding="utf-8"):
        (tmp_path / "node.toml").write_bytes(text.encode(encoding))
        return Configuration.load(tmp_path / "node.toml")

    return loaded


def test_a_file_from_notepad_reads_as_a_clean_one(load, tmp_path):
    clean = load(BASE + 'port = 8884\n[camera]\nkind = "folder"\nfolder = "In"\n').settings
    typed = BASE + 'Port = "8884"\n\n[Camera]\nKIND = "Folder"\nfolder = "In"'
    assert load(typed.replace("\n", "\r\n"), "utf-8-sig").settings == clean
    assert clean.camera.folder == str(tmp_path / "In")


@pytest.mark.parametrize(
    ("added", "words"),
    [
        ("prot = 1", ["'prot' under [broker]", "Did you mean port?", "keepalive_seconds"]),
        ('model = "mango"', ["belongs at the top"]),
        ("[camra]", ["Did you mean camera?"]),
        ("port = 0", ["broker.port", ">= 1"]),
        ("Host = 'other'", ["given twice"]),
        ('ca = "ca.pem"', ["the certificate itself"]),
        ('[camera]\nkind = "webcam"', ["camera.kind", "'folder', 'picamera2', 'usb'"]),
        ('[camera]\nkind = "folder"', ['folder = "PATH"']),
        ("[camera]\nignore = [[0.5, 0, 0.2, 1]]", ["left, top, right, bottom"]),
        ("[camera]\nleaves_across = 2,5", ["line 6", "1.5"]),
        ("[data]\n[data]", ["line 6", "merge the two"]),
        ("[data]\nmonthly_mb = 1\nmonthly_mb = 2\n", ["line 7", "merge the two"]),
        ("[schedule]\ninterval_seconds = nan", ["schedule.interval_seconds"]),
        ('[schedule]\ninterval_seconds = "10 min"', ["schedule.interval_seconds", "float"]),
        ('[schedule]\nhours = "6-25"', ['"06:00-18:00"']),
        ('[schedule]\nhours = "daylight"', ["latitude and longitude"]),
        ('[schedule]\ntimezone = "IST+5"', ["Asia/Kolkata"]),
        ('[sms]\ntemplate = "$farmer"', ["$disease"]),
        ('[sms]\ntemplate = "{disease} found"', ["$disease"]),
        ('[sms]\nnumbers = ["call Ravi"]', ["+91"]),
    ],
)
def test_a_mistake_is_named_with_what_is_allowed(load, added, words):
    with pytest.raises(SettingsError) as refusal:
        load(BASE + added)
    assert all(word in str(refusal.value) for word in ["node.toml", *words]), refusal.value


def test_other_unreadable_files_name_their_cause(load, tmp_path):
    for text, encoding, cause in (
        (BASE, "utf-16", "UTF-8"),
        (BASE.replace(" = ", "\u00a0= "), "utf-8", "no-break spaces"),
        ("", "utf-8", "needs the setting `name`"),
        (BASE.replace("tree-1", "a/#"), "utf-8", "cannot name a node"),
        (BASE.replace("farm.example", "mqtt://farm:1883"), "utf-8", "bare name"),
    ):
        with pytest.raises(SettingsError, match=cause):
            load(text, encoding)
    with pytest.raises(SettingsError, match="No such file"):
        Configuration.load(tmp_path / "absent.toml")


@pytest.mark.parametrize(
    ("host", "port"),
    [("farm.example", 8883), ("10.0.0.2", 8883), ("LocalHost", 1883), ("::1", 1883)],
)
def test_tls_is_the_default_except_to_loopback(load, host, port):
    broker = load(BASE.replace("farm.example", host)).settings.broker
    assert (broker.encrypted, broker.address) == (port == 8883, (host, port))


def test_a_remote_change_lasts_until_that_key_is_edited_in_the_file(load):
    load(BASE).changed({"schedule": {"interval_seconds": 60}, "data": {"monthly_mb": 5}}).save()
    edited = load(BASE + "[data]\nmonthly_mb = 9")
    assert (edited.settings.schedule.interval_seconds, edited.settings.data.monthly_mb) == (60, 9)
    handed_back = edited.changed({"schedule": {"interval_seconds": None}})
    assert handed_back.settings.schedule.interval_seconds is None


@pytest.mark.parametrize(
    "change", [{"model": "x"}, {"broker": {"tls": False}}, {"camera": {"Folder": "/etc"}}]
)
def test_the_collector_cannot_change_what_the_node_trusts_or_reads(load, change):
    with pytest.raises(SettingsError, match="on the node itself"):
        load(BASE).changed(change)


def test_the_manual_lists_every_setting_and_its_examples_load(load):
    manual = (Path(__file__).parents[2] / "docs/node-settings.md").read_text()
    settings = load(BASE).settings
    for key in Settings.__struct_fields__:
        for name in getattr(getattr(settings, key), "__struct_fields__", [key]):
            assert f"`{name}`" in manual
    for example in re.findall(r"```toml\n(.*?)```", manual, re.DOTALL):
        load(BASE + example)
