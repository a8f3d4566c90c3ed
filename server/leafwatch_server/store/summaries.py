"""What the pages show of blocks and trees, read from the daily sums."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from sqlalchemy import Connection, Double, case, cast, func, select

from leafwatch_server import health
from leafwatch_server.days import day_of
from leafwatch_server.store import diagnoses, orchard, tables
from leafwatch_server.store.database import AnyRow
from leafwatch_server.store.tables import alerts, block_days, nodes, sightings, tree_days, trees

RECENT_DAYS = 2
"""Today's figures take in yesterday's until as many trees are judged, so they exist at dawn."""
STRIP_DAYS = 14
_EARLIER_DAYS = 5
_TREND_POINTS = 3

State = Literal["alert", "diseased", "unknown", "partial", "healthy"]
_WORST_FIRST: tuple[State, ...] = ("alert", "diseased", "unknown", "partial", "healthy")


@dataclass(frozen=True)
class Day:
    day: int
    frames: int = 0
    trees_judged: int = 0
    incidence_percent: float | None = None
    severity_percent: float | None = None


@dataclass(frozen=True)
class Block:
    id: int
    name: str
    state: State
    """`healthy` only if every node has a recent verdict; else `partial`, or with none `unknown`."""
    incidence_percent: float | None
    """The mean over trees of diseased regions among those judged."""
    severity_percent: float | None
    trend: Literal["rising", "steady", "falling"] | None
    """Against the five days before."""
    diseases: list[str]
    """Those seen today and yesterday, the commonest first."""
    alerts: list[str]
    """Diseases with an open alert."""
    nodes_expected: int
    nodes_reporting: int
    nodes_seeing: int
    """Those that report and have a recent verdict."""
    days: list[Day]


@dataclass(frozen=True)
class Tree:
    id: int
    name: str
    block: str
    node: str | None
    gap: str | None
    diseased_lately: bool
    latest: diagnoses.Stored | None
    pictured: diagnoses.Stored | None


def blocks(db: Connection, now: float, only: int | None = None) -> list[Block]:
    """Worst first. A block without nodes is listed only while it has something to say."""
    today = day_of(now)
    strip = range(today - STRIP_DAYS + 1, today + 1)
    names = {id: name for id, name in orchard.block_names(db).items() if only in (None, id)}
    sums: dict[int, dict[int, AnyRow]] = defaultdict(dict)
    b = block_days.c
    for row in db.execute(select(block_days).where(b.block_id.in_(names), b.day >= strip[0])):
        sums[row.block_id][row.day] = row
    seen: dict[int, Counter[str]] = defaultdict(Counter)
    for row in db.execute(select(sightings).where(sightings.c.day > today - RECENT_DAYS)):
        seen[row.block_id][row.label] += row.regions
    alerted = defaultdict(list)
    ongoing = alerts.c.closed_at.is_(None), alerts.c.kind == "disease"
    for row in db.execute(select(alerts.c.block_id, alerts.c.subject).where(*ongoing)):
        alerted[row.block_id].append(row.subject)
    tests = health.is_heard(nodes.c, now), health.is_seeing(nodes.c, now)
    counting = (
        select(trees.c.block_id, func.count(), *(func.count(case((test, 1))) for test in tests))
        .join_from(nodes, trees, trees.c.id == nodes.c.tree_id)
        .where(~nodes.c.retired)
        .group_by(trees.c.block_id)
    )
    coverage = {row[0]: row[1:] for row in db.execute(counting)}

    found = []
    for block_id, name in names.items():
        expected, reporting, seeing = coverage.get(block_id, (0, 0, 0))
        rows = sums[block_id]
        recent = _pooled(today, [rows[day] for day in strip[-RECENT_DAYS:] if day in rows])
        so_far = _pooled(today, [rows[today]] if today in rows else [])
        if 2 * so_far.trees_judged >= recent.trees_judged:
            recent = so_far
        before = strip[-RECENT_DAYS - _EARLIER_DAYS : -RECENT_DAYS]
        earlier = _pooled(today, [rows[day] for day in before if day in rows])
        diseases = [label for label, regions in seen[block_id].most_common() if regions > 0]
        state: State
        if alerted[block_id] or diseases:
            state = "alert" if alerted[block_id] else "diseased"
        elif not seeing or recent.incidence_percent is None:
            state, recent = "unknown", Day(today)
        else:
            state = "healthy" if seeing == expected else "partial"
        if expected or only or state != "unknown":
            found.append(
                Block(
                    block_id,
                    name,
                    state,
                    recent.incidence_percent,
                    recent.severity_percent,
                    _trend(recent.incidence_percent, earlier.incidence_percent),
                    diseases,
                    alerted[block_id],
                    expected,
                    reporting,
                    seeing,
                    [_pooled(day, [rows[day]] if day in rows else []) for day in strip],
                )
            )
    return sorted(found, key=lambda b: (_WORST_FIRST.index(b.state), -(b.incidence_percent or 0)))


def days(db: Connection, block_id: int, first: int, last: int) -> list[Day]:
    """Every day from `first` to `last`, with or without frames."""
    b = block_days.c
    within = select(block_days).where(b.block_id == block_id, b.day.between(first, last))
    rows = {row.day: [row] for row in db.execute(within)}
    return [_pooled(day, rows.get(day, [])) for day in range(first, last + 1)]


def days_of_tree(db: Connection, tree_id: int, first: int, last: int) -> list[Day]:
    """As `days`."""
    t, wanted = tree_days.c, range(first, last + 1)
    found = {
        row.day: Day(
            row.day,
            row.frames,
            min(row.judged, 1),
            round(100 * row.diseased / row.judged, 2) if row.judged else None,
            abs(round(row.severity / row.measured, 2)) if row.measured else None,
        )
        for row in db.execute(select(tree_days).where(t.day.in_(wanted), t.tree_id == tree_id))
    }
    return [found.get(day, Day(day)) for day in wanted]


def first_day(db: Connection, block_id: int, since: int) -> int | None:
    b = block_days.c
    its = b.block_id == block_id, b.day >= since, b.frames > 0
    return db.scalars(select(func.min(b.day)).where(*its)).first()


def sightings_of(db: Connection, first: int, last: int, block_id: int | None) -> Sequence[AnyRow]:
    """Diseased regions by day, block and label, the earliest first."""
    s = sightings.c
    its = [] if block_id is None else [s.block_id == block_id]
    within = select(sightings).where(s.day.between(first, last), s.regions > 0, *its)
    return db.execute(within.order_by(s.day)).all()


def worst_trees(
    db: Connection, now: float, block_id: int | None, limit: int, offset: int = 0
) -> list[Tree]:
    """By recent incidence, then gaps, then name. The whole orchard's leaves out unwatched trees."""
    t, today = tree_days.c, day_of(now)
    recent = t.day.in_(range(today - RECENT_DAYS + 1, today + 1))
    watched = trees.c.id.in_(select(nodes.c.tree_id).where(~nodes.c.retired))
    has_history = select(tables.diagnoses).where(tables.diagnoses.c.tree_id == trees.c.id).exists()
    wanted = (
        watched if block_id is None else (trees.c.block_id == block_id) & (watched | has_history)
    )
    diseased = trees.c.id.in_(select(t.tree_id).where(recent, t.diseased > 0))
    share = cast(func.sum(t.diseased), Double) / func.sum(t.judged)
    incidence = select(share).where(recent, t.tree_id == trees.c.id).scalar_subquery()
    seeing = select(nodes.c.tree_id).where(~nodes.c.retired, health.is_seeing(nodes.c, now))
    ranked = case((diseased, incidence), else_=0).label("share")
    order = ranked.desc(), trees.c.id.in_(seeing), func.length(trees.c.name), trees.c.name
    listed = select(trees, ranked).where(wanted).order_by(*order)
    rows = db.execute(listed.limit(limit).offset(offset)).all()
    ids = [row.id for row in rows]
    node_on = {node.tree_id: node for node in orchard.nodes_on(db, ids)}
    latest, block_names = diagnoses.latest(db, ids), orchard.block_names(db)
    pictured = diagnoses.illustrated(db, latest)
    return [
        Tree(
            row.id,
            row.name,
            block_names[row.block_id],
            node_on[row.id].name if row.id in node_on else None,
            health.gap(node_on.get(row.id), now),
            row.share > 0,
            latest.get(row.id),
            pictured.get(row.id),
        )
        for row in rows
    ]


def to_visit(
    db: Connection, now: float, battery_percent: float, also: Sequence[str], limit: int, offset: int
) -> Sequence[AnyRow]:
    """Nodes that need a technician, and those named in `also`, in walking order."""
    needy = health.needs_visit(nodes.c, now, battery_percent) | nodes.c.name.in_(also)
    listed = orchard.node_query().where(~nodes.c.retired, needy).order_by("block", "tree")
    return db.execute(listed.limit(limit).offset(offset)).all()


def _pooled(day: int, rows: Sequence[AnyRow]) -> Day:
    judged, measured = sum(row.judged for row in rows), sum(row.measured for row in rows)
    return Day(
        day,
        sum(row.frames for row in rows),
        judged,
        abs(round(100 * sum(row.diseased for row in rows) / judged, 2)) if judged else None,
        abs(round(sum(row.severity for row in rows) / measured, 2)) if measured else None,
    )


def _trend(
    recent: float | None, earlier: float | None
) -> Literal["rising", "steady", "falling"] | None:
    if recent is None or earlier is None:
        return None
    if abs(recent - earlier) < _TREND_POINTS:
        return "steady"
    return "rising" if recent > earlier else "falling"
