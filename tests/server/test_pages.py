import csv
import dataclasses
import io
import re
import time
import zipfile
from datetime import date

import pytest
from msgspec.structs import replace

from leafwatch.bundle import built_in_names, find_bundle
from leafwatch.diagnosis import Diagnosis, Region, Status
from leafwatch.drawn import draw_leaf
from leafwatch.photos import Photo, encode_jpeg
from leafwatch.pipeline.judge import Judge
from leafwatch_server import advice, catalogue
from leafwatch_server.alerts.episodes import Episodes
from leafwatch_server.days import DAY, HOUR, day_of, start_of
from leafwatch_server.store import commands, diagnoses, orchard, reviews, summaries
from tests.server.field import (
    ask,
    batch,
    blocks,
    both_databases,
    chunks,
    crop_and_mask,
    feed,
    heartbeat,
    outbreak,
    pictured,
    plant,
    record,
)

MARKUP = '=<script>alert("x")</script>'


def noon(days_ago):
    return start_of(day_of(time.time()) - days_ago) + 12 * HOUR


@both_databases
def test_blocks_are_worst_first_and_a_gap_is_never_health(site, admin):
    plant(site, a="Well", b="Dark", c="Half", d="Half", e="Bad", f="Worse", g="Unheard")
    feed(site, *[batch(node, record(ago=9)) for node in "abce"])
    feed(site, batch("e", record("rust")), batch("f", record("rust")))
    feed(site, batch("b", *[record(None, status="unusable", ago=n) for n in range(3)]))
    assert [(b.name, b.state, b.incidence_percent) for b in blocks(site).values()] == [
        ("Worse", "diseased", 100),
        ("Bad", "diseased", 50),
        ("Dark", "unknown", None),
        ("Unheard", "unknown", None),
        ("Half", "partial", 0),
        ("Well", "healthy", 0),
    ]
    page = admin.get("/").text
    assert page.index("Worse") < page.index("Bad") < page.index("Well")
    assert "1 of 2" in page and "No verdict in the last 3 frames" in page
    silent = blocks(site, later=4 * HOUR)["Well"]
    assert (silent.state, silent.nodes_reporting, silent.incidence_percent) == ("unknown", 0, None)


def test_an_old_backlog_does_not_hide_a_run_of_unusable_frames(site):
    plant(site, a="North")
    feed(site, batch("a", *[record(None, status="unusable", ago=n) for n in range(3)]))
    feed(site, batch("a", record(ago=60)))
    assert blocks(site)["North"].state == "unknown"
    feed(site, batch("a", record()))
    assert blocks(site)["North"].state == "healthy"


def test_the_trend_compares_today_with_the_days_before(site):
    plant(site, a="Up", b="Down", c="New")
    feed(site, batch("a", record(at=noon(3)), record("rust")), batch("c", record()))
    feed(site, batch("b", record("rust", at=noon(3)), record()))
    trends = {name: block.trend for name, block in blocks(site).items()}
    assert trends == {"Up": "rising", "Down": "falling", "New": None}


@both_databases
def test_every_page_opens_and_keeps_text_as_text(site, admin):
    with site.database.writing() as db:
        for node in "ab":
            orchard.place(db, node, MARKUP, MARKUP + node)
    one, sent = pictured("a", MARKUP, source=MARKUP, model=MARKUP)
    feed(
        site,
        *sent,
        *outbreak(MARKUP),
        heartbeat("a", problems=[MARKUP]),
        (sent[0][0] + MARKUP, b""),
    )
    Episodes(site).update(time.time(), 0)
    spray = {"block_id": 1, "day": date.today(), "product": MARKUP, "note": MARKUP}
    assert admin.post("/sprays", data=spray).status_code == 200
    pages = "/ /blocks/1 /blocks/1/report /nodes/a /trees/1?days=365 /alerts /review /visits"
    for path in [*pages.split(), "/records", "/rejects", f"/diagnoses/{one.id}"]:
        page = admin.get(path)
        assert page.status_code == 200 and "&lt;script&gt;" in page.text, path
        assert "<script>" not in page.text and not re.search(r'(src|href)="(http|//)', page.text)
    for name in ("diagnoses", "sprays"):
        text = admin.get(f"/export/{name}.csv").content.decode("utf-8-sig")
        assert {row["block"] for row in csv.DictReader(io.StringIO(text))} == {f"'{MARKUP}"}
    assert r'{block="=<script>alert(\"x\")</script>"} 2' in admin.get("/metrics").text
    for path in [
        "blocks",
        "nodes",
        "visits",
        "alerts",
        "sprays",
        "diagnoses",
        f"diagnoses/{one.id}",
    ]:
        assert "<script>" in admin.get(f"/api/v1/{path}").text, path


def test_pages_open_on_an_empty_orchard_and_refuse_what_is_not_there(site, admin):
    for path in ["/", "/alerts", "/review", "/check", "/visits", "/records", "/more", "/fleet"]:
        assert admin.get(path).status_code == 200, path
    plant(site, a="North")
    for path in ["/", "/trees/1", "/blocks/1", "/blocks/1/report", "/api/v1/blocks/1/season"]:
        assert admin.get(path).status_code == 200, path
    for path in ["/trees/9", "/nodes/x", "/blocks/9", "/diagnoses/x/crop.jpg", "/rejects/9"]:
        assert admin.get(path).status_code == 404, path
    for path in [f"/trees/{10**30}", "/?page=0", "/blocks/1/report?since=1-1-1"]:
        assert admin.get(path).status_code == 422, path
    assert admin.get("/blocks/1/report?since=2150-01-01").status_code == 400


def test_the_tree_page_marks_sprays_and_model_changes(site, admin):
    plant(site, a="North")
    feed(
        site,
        batch(
            "a",
            record(at=noon(4)),
            record(at=noon(2), model_id="second"),
            record(model_id="second"),
        ),
    )
    admin.post(
        "/sprays", data={"block_id": 1, "day": date.fromtimestamp(noon(3)), "product": "Neem"}
    )
    marks = re.findall(r'<g class="(\w+)"><title>(.*?)<', admin.get("/trees/1").text)
    assert set(marks) == {("spray", "Neem"), ("model", "demo second")}


def test_the_overlay_is_painted_and_an_earlier_picture_shows_its_own_age(site, admin):
    one, sent = pictured("a", "rust", ago=5.5 * HOUR)
    feed(site, *sent, batch("a", record("rust")))
    page = admin.get("/").text
    assert f"/diagnoses/{one.id}/overlay.jpg" in page and "5 h ago" in page
    crop, overlay = (admin.get(f"/diagnoses/{one.id}/{k}.jpg").content for k in ("crop", "overlay"))
    assert crop == crop_and_mask()[0]
    assert abs(Photo(overlay).pixels().astype(int) - Photo(crop).pixels()).max() > 60
    feed(site, batch("a", record()))
    assert one.id not in admin.get("/").text


def test_the_visit_list_says_why(site, admin):
    plant(site, fine="N", flat="N", blind="N", unheard="N", hung="N", retired="N")
    feed(site, heartbeat("fine", battery_percent=90), heartbeat("flat", battery_percent=9))
    feed(site, heartbeat("hung", problems=["the camera hangs"], disk_free_mb=3))
    feed(site, batch("blind", *[record(None, status="unusable") for _ in range(10)]))
    admin.post("/nodes/retired/retire")
    why = {visit["node"]: visit["reasons"] for visit in admin.get("/api/v1/visits").json()}
    assert {node: [reason.split(":")[0] for reason in why[node]] for node in why} == {
        "flat": ["Battery at 9%"],
        "blind": ["No verdict in the last 10 frames"],
        "unheard": ["Never heard from"],
        "hung": ["the camera hangs", "Only 3 MB is free on its card"],
    }


def test_a_swapped_in_node_takes_over_the_tree(site, admin):
    plant(site, old="North")
    feed(site, batch("old", record("rust", ago=60)), batch("new", record()))
    page = admin.post("/trees/1/node", data={"name": "new"}).text
    assert "Node new" in page and "Rust" in page
    assert [(b.name, b.nodes_expected, b.days[-1].frames > 0) for b in blocks(site).values()] == [
        ("North", 1, True)
    ]


def test_buttons_queue_commands_for_the_node(site, admin):
    feed(site, batch("a", one := record()))
    assert "waiting for the node" in admin.post("/nodes/a/capture").text
    assert "waiting for the node" in admin.post(f"/diagnoses/{one.id}/fetch").text
    capture, fetch = (row.payload for row in ask(site, commands.due, time.time()))
    assert b'"capture"' in capture and one.id.encode() in fetch
    assert admin.post("/api/v1/nodes/a/commands", json={"type": "reboot"}).status_code == 400


@both_databases
def test_review_puts_doubt_first_keeps_the_answer_and_exports_unpainted_crops(site, admin):
    plant(site, a="North")
    ids = []
    for status, confidence in (("diseased", 0.99), ("unsure", 0.95), ("diseased", 0.8)):
        one, sent = pictured("a", "rust", status=status, confidence=confidence)
        feed(site, *sent)
        ids.append(one.id)
    sure, unsure, weak = ids
    assert re.findall(r'name="ticked" value="(\w+)-0', admin.get("/review").text) == [
        unsure,
        weak,
        sure,
    ]
    admin.post("/review", data={"ticked": [f"{unsure}-0", f"{weak}-0"], "all": " Healthy"})
    admin.post("/review", data={"only": f"{sure}-0", f"label-{sure}-0": "Leaf Spot", "all": "x"})
    assert ask(site, reviews.waiting, 9) == []
    row = admin.get(f"/api/v1/diagnoses/{weak}").json()
    assert (row["label"], row["reviewed_label"], row["reviewed_status"]) == (
        "rust",
        *["healthy"] * 2,
    )
    north = blocks(site)["North"]
    assert (north.diseases, north.incidence_percent) == (["leaf_spot"], 33.33)
    archive = zipfile.ZipFile(io.BytesIO(admin.get("/review/corrections.zip").content))
    assert sorted(name.split("/")[0] for name in archive.namelist()) == [
        *["healthy"] * 2,
        "leaf_spot",
    ]
    assert {archive.read(name) for name in archive.namelist()} == {crop_and_mask()[0]}


@pytest.mark.parametrize("label", ["../up", "a/b", "..", "", "x" * 300, "nul\0"])
def test_a_label_that_is_no_folder_name_saves_nothing(site, admin, label):
    one, sent = pictured("a", "rust")
    feed(site, *sent)
    answers = [{"record": one.id, "region": 0, "label": text} for text in ("healthy", label)]
    assert admin.post("/api/v1/reviews", json=answers).status_code == 400
    assert ask(site, reviews.count) == 0


def test_any_region_can_be_corrected_and_is_cut_from_the_full_picture(site, admin):
    tiles = [Region(box=(x, 0, x + 96, 192), status=Status.UNSURE) for x in (0, 96)]
    one = record(
        diagnosis=Diagnosis(status=Status.UNSURE, width=192, height=192, regions=tuple(tiles))
    )
    feed(site, batch("a", one), *chunks("a", one.id, "full", crop_and_mask()[0]))
    admin.post("/api/v1/reviews", json=[{"record": one.id, "region": 1, "label": "healthy"}])
    [row] = ask(site, lambda db: list(reviews.with_crops(db)))
    assert Photo(row.crop).box == (0, 0, 48, 96)
    assert blocks(site)[orchard.UNASSIGNED].incidence_percent is None


@both_databases
def test_the_season_report_gives_onset_area_sprays_and_gaps(site, admin):
    plant(site, a="North", b="North")
    for days_ago, labels in (
        (6, ("healthy",) * 2),
        (5, ("rust", "healthy")),
        (2, ("rust", "scab")),
    ):
        feed(
            site,
            *[batch(n, record(x, at=noon(days_ago))) for n, x in zip("ab", labels, strict=True)],
        )
    feed(site, batch("a", record(None, status="unusable", at=noon(4))))

    def day(days_ago):
        return date.fromtimestamp(noon(days_ago)).isoformat()

    admin.post("/api/v1/sprays", json={"block_id": 1, "day": day(3), "product": "Neem"})
    season = admin.get(f"/api/v1/blocks/1/season?until={day(2)}").json()
    assert season["area"] == 25 + 3 * 75
    found = [(d["label"], d["first_seen"], d["area"]) for d in season["diseases"]]
    assert found == [("rust", day(5), 175), ("scab", day(2), 75)]
    assert season["gaps"] == [{"first": day(4), "last": day(3), "frames": 1}]
    assert [spray["product"] for spray in season["sprays"]] == ["Neem"]
    export = admin.get(f"/export/diagnoses.csv?block=&since={day(5)}&until={day(4)}")
    assert len(export.text.splitlines()) == 1 + 3


def test_the_api_pages_through_every_diagnosis_once(site, admin):
    feed(site, batch("a", *[record(ago=n * DAY) for n in range(25)]))
    seen, after = [], 0
    while rows := admin.get(f"/api/v1/diagnoses?limit=10&after={after}").json():
        seen, after = seen + [row["record"] for row in rows], rows[-1]["id"]
    assert len(seen) == len(set(seen)) == 25
    assert "/api/v1/diagnoses" in admin.get("/openapi.json").json()["paths"]


def test_the_photo_check_uses_added_bundles_and_names_what_is_wrong(site, admin, tmp_path):
    def check(content, **form):
        return admin.post("/check", files={"photo": ("पत्ता.JPG", content)}, data=form)

    find_bundle("demo").changed(name="ours").write(tmp_path / "ours.leafwatch")
    catalogue.add(site, tmp_path / "ours.leafwatch")
    leaf = encode_jpeg(draw_leaf(5, "blight", 0.9).pixels)
    page = check(leaf, model="ours", leaves_across="").text
    assert "by the ours model" in page and "A blight kills" in page
    for response, cause in (
        (check(b""), "empty"),
        (check(leaf[:9000]), "cut off"),
        (check(leaf, model=str(tmp_path / "ours.leafwatch")), "there is no model"),
        (check(leaf, leaves_across="nan"), "leaves across"),
    ):
        assert response.status_code == 400 and cause in response.text


def test_the_photo_check_shows_a_methods_steps_and_values(admin, monkeypatch):
    def with_working(judge, view, read=Judge.read):
        working = {"steps": {"Three clusters": view.fitted}, "values": {"contrast": 0.25}}
        return dataclasses.replace(read(judge, view), **working)

    monkeypatch.setattr(Judge, "read", with_working)
    leaf = encode_jpeg(draw_leaf(5, "blight", side=256).pixels)
    page = admin.post("/check", files={"photo": ("a.jpg", leaf)}, data={"model": "demo"}).text
    assert "1. Three clusters" in page and "<td>contrast</td><td>0.25</td>" in page


def test_the_photo_check_reads_ordinary_files(admin, data):
    pages = {
        file.name: admin.post("/check", files={"photo": (file.name, file.read_bytes())}).text
        for file in (data / "formats").iterdir()
    }
    assert [name for name, page in pages.items() if 'id="result"' not in page] == []
    assert "Unusable" in pages["hopper_gray.jpg"]


def test_every_built_in_disease_has_its_own_advice_and_doubt_has_none():
    diseased = Diagnosis(status=Status.DISEASED, label="unheard of")
    for manifest in (find_bundle(name).manifest for name in built_in_names()):
        for label in set(manifest.labels) - {manifest.healthy}:
            said = replace(diseased, label=label)
            notes = advice.on(manifest.name, said)
            assert notes != advice.on(manifest.name, diseased), (manifest.name, label)
            assert notes != advice.on(manifest.name, replace(said, status=Status.UNSURE))


def test_the_work_behind_the_orchard_page_does_not_grow_with_history(site):
    def steps():
        taken = []
        with site.database.reading() as db:
            db.connection.set_progress_handler(lambda: taken.append(1), 10)
            summaries.worst_trees(db, time.time(), None, 30)
            diagnoses.evidence(db, 1, "rust", 0)
            db.connection.set_progress_handler(None, 0)
        return len(taken)

    feed(site, batch("a", record()))
    before = steps()
    feed(site, *[batch("a", record(ago=60 * n)) for n in range(1000)])
    assert steps() < 2 * before
