"""From a spreadsheet to a settings file for each card."""

import json

import pytest

from leafwatch import LeafwatchError
from leafwatch_device import settings
from leafwatch_server.fleet.access import mosquitto
from leafwatch_server.fleet.access.roster import Entry, read_roster

CLEAN = 'node,block,tree,crop,position\nn-1,North,007,mango,"16.99, 73.31"\nn-2,आंबा,T 2,guava,\n'
ENTRIES = [
    Entry("n-1", "North", "007", "mango", (16.99, 73.31)),
    Entry("n-2", "आंबा", "T 2", "guava"),
]


@pytest.fixture
def roster(tmp_path):
    def write(text):
        (tmp_path / "nodes.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / "nodes.csv"

    return write


def listed(office):
    return [json.loads(line) for line in office.fleet("list", "--json").splitlines()]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "Our nodes, March\n\n" + CLEAN.replace("\n", "\n,,,,\n"),
        "sep=;\nNode ; BLOCK;Tree No.;Crop;Position\nn-1;North;007;mango;16,99 73,31\n"
        "n-2;आंबा;T\u00a02;guava;\n",
        "Notes\tLongitude (°E)\tLat\tcrop\ttree\tblock\tnode\n"
        "new\t73,31\t16,99\tmango\t007\tNorth\tn-1\n\t\t\tguava\tT 2\tआंबा\tn-2",
        CLEAN.replace("16.99, 73.31", "16.99° N, 73.31° E"),
    ],
)
def test_roster_reads_the_same_however_it_was_saved(roster, text):
    assert read_roster(roster(text)) == ENTRIES


def test_south_and_west_are_negative(roster):
    [entry] = read_roster(roster("node,block,position\na,b,33.9 S 70.6 W"))
    assert entry.position == (-33.9, -70.6)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("n/3,North,3,mango,", "line 4: 'n/3' cannot name a node"),
        ("_collector,North,3,mango,", "line 4: '_collector' cannot name a node"),
        ("N-1,North,3,mango,", "line 4: the node N-1 is already on line 2"),
        ("n-3,,3,mango,", "line 4: the block is missing"),
        ("n-3,North,3,mango,16.9,73.3", "line 4: it has more cells"),
        ("#3,North,3,mango,", "line 4: '#3' cannot name a node"),
        ('n-3,North,3,mango,"\nn-4,North,4,mango,', "line 4: check its quote marks"),
        ("n-3,Nor", "line 4: it has only 2"),
        ("n-3,North,3,mango,96.9 73.3", "line 4: the position '96.9 73.3'"),
        ('n-3,North,3,mango,"16,99"', "line 4: the position '16,99'"),
    ],
)
def test_bad_row_is_named(roster, row, cause):
    with pytest.raises(LeafwatchError, match=cause):
        read_roster(roster(CLEAN + row))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no header row"),
        (b"node,block\n", "lists 0 nodes"),
        (b"node,name,block\na,b,c", "two columns for the node"),
        (b"node,block,lat\na,b,1", "both a latitude and a longitude"),
        (CLEAN.encode("utf-16"), "CSV UTF-8"),
        (b"node,block\n" + b"a,b\n" * 2**20, "larger than 2 MB"),
    ],
    ids=range(6),
)
def test_unusable_file_is_refused_with_its_cause(roster, content, cause):
    with pytest.raises(LeafwatchError, match=cause):
        read_roster(roster(content))


def test_each_node_gets_settings_that_the_daemon_accepts(office, roster):
    office.fleet("enroll", roster(CLEAN + 'n-3,"=1+1 ""x""",\\,Lychee,'))
    first, second, third = (
        settings.parse(settings.read_tables(office.data / "nodes" / f"n-{n}.toml")) for n in "123"
    )
    assert (first.name, first.model, first.schedule.latitude) == ("n-1", "mango", 16.99)
    assert third.model == "any"
    assert first.broker.encrypted
    assert first.broker.password != second.broker.password
    assert first.updates.public_key == office.files.public_key.read_text()
    assert [node["block"] for node in listed(office)] == ["North", "आंबा", '=1+1 "x"']


def test_one_bad_row_enrols_nothing(office, roster):
    with pytest.raises(LeafwatchError, match="line 4"):
        office.fleet("enroll", roster(CLEAN + "bad name,North,3,mango,"))
    assert listed(office) == []
    assert not (office.data / "nodes").exists()


def test_file_that_cannot_be_written_enrols_nothing(office, roster):
    (office.data / "nodes" / "n-2.toml").mkdir(parents=True)
    with pytest.raises(IsADirectoryError):
        office.fleet("enroll", roster(CLEAN))
    assert listed(office) == []
    assert [path.name for path in (office.data / "nodes").iterdir()] == ["n-2.toml"]
    assert list(mosquitto.logins(office.files)) == ["_collector"]


def test_enrolling_a_longer_roster_keeps_the_logins_in_the_field(office, roster):
    office.fleet("enroll", roster(CLEAN))
    before = mosquitto.logins(office.files)
    office.fleet("enroll", roster(CLEAN.replace("North", "South") + "n-3,South,3,mango,"))
    after = mosquitto.logins(office.files)
    assert after.pop("n-3")
    assert after == before
    assert listed(office)[0]["block"] == "South"


def test_renewing_keeps_what_is_known_of_the_node(office, roster):
    office.fleet("enroll", roster(CLEAN))
    before = listed(office)
    office.fleet("enroll", "n-1", "--renew")
    assert listed(office) == before
    assert 'model = "mango"' in (office.data / "nodes" / "n-1.toml").read_text()
    for name, cause in (("N-1", "letter case"), ("n-9", "give --block")):
        with pytest.raises(LeafwatchError, match=cause):
            office.fleet("enroll", name)


def test_revoking_an_unknown_node_revokes_none(office):
    office.enrol("a")
    with pytest.raises(LeafwatchError, match="no node 'b'"):
        office.fleet("revoke", "a", "b")
    assert "a" in mosquitto.logins(office.files)
