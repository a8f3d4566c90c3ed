"""Decide what a rollout does next. Pure functions: the dispatcher does the reading and sending."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, get_args

from msgspec import Meta, Struct
from msgspec.structs import astuple, fields

from leafwatch.updates.wire import Shadow, Stage

UNDER_WAY = (Stage.SENT, Stage.DOWNLOADING, Stage.TESTING, Stage.READY)
OPEN = (Stage.QUEUED, Stage.OFFLINE, Stage.WAITING, *UNDER_WAY)
FAILURES = (Stage.FAILED, Stage.REVERTED)
_LEAST_DISEASED_FRAMES = 3
_MOST_TRIED_PER_CANARY = 3


def _number(description: str, least: float, most: float) -> Meta:
    return Meta(ge=least, le=most, description=description)


class Policy(Struct, frozen=True, kw_only=True):
    """The command line's options and the dashboard's form are both made from these fields."""

    canaries: Annotated[int, _number("nodes that try it first; 0 skips the shadow run", 0, 100)] = 3
    wave_size: Annotated[int, _number("nodes in each later wave", 1, 10_000)] = 10
    soak_minutes: Annotated[float, _number("wait after each wave", 0, 10**5)] = 0
    answer_seconds: Annotated[float, _number("wait for a node to answer", 1, 10**5)] = 60
    patience_minutes: Annotated[float, _number("wait for a node that stalls", 0.01, 10**5)] = 30
    max_failed: Annotated[float, _number("percent of nodes that may fail", 0, 100)] = 10
    max_slowdown: Annotated[float, _number("times the old model's processor time", 1, 1000)] = 3
    max_unsure: Annotated[float, _number("points by which unsure frames may rise", 0, 100)] = 25
    max_disagreement: Annotated[float, _number("percent of verdicts that may change", 0, 100)] = 35
    max_missed: Annotated[float, _number("percent of diseased frames lost to healthy", 0, 100)] = 50


POLICY_HELP: dict[str, str] = {
    field.name: get_args(field.type)[1].description for field in fields(Policy)
}


class State(StrEnum):
    UNSIGNED = "unsigned"
    RUNNING = "running"
    PAUSED = "paused"
    HALTED = "halted"
    FINISHED = "finished"
    ROLLED_BACK = "rolled back"


class Rollout(Struct, frozen=True, kw_only=True):
    id: int
    serial: int
    bundle_id: str
    name: str
    created_at: float
    policy: Policy
    state: State
    reason: str = ""
    cleared: bool = False
    """The shadow run is over, so nodes may switch."""


class Target(Struct, frozen=True, kw_only=True):
    """One node in one rollout."""

    node: str
    stage: Stage = Stage.QUEUED
    wave: int | None = None
    """0 for a canary; None until the order is first sent."""
    detail: str = ""
    shadow: Shadow | None = None
    forgiven: bool = False
    size: int = 0
    remaining: int = 0
    moved_at: float = 0
    asks: int = 0


@dataclass(frozen=True)
class Halt:
    reason: str


@dataclass(frozen=True)
class Release:
    wave: int
    nodes: list[str]


class Clear:
    """Let the canaries switch."""


class Finish:
    """Nothing is left to do."""


def decide(
    rollout: Rollout, targets: Sequence[Target], now: float
) -> Halt | Release | Clear | Finish | None:
    """The next step, or None to wait. An offline or stalled node holds no place in a wave."""
    policy = rollout.policy
    if reason := failure_objection(policy, targets):
        return Halt(reason)
    if not any(target.stage in OPEN for target in targets):
        return Finish()
    # A node that has just come back goes first: it may be about to switch its modem off again.
    queued = sorted((t for t in targets if t.stage is Stage.QUEUED), key=lambda t: -t.moved_at)
    waiting = [target.node for target in queued]
    if not rollout.cleared:
        return _try_canaries(policy, targets, waiting, now)
    if not waiting:
        return None
    wave = max(target.wave or 0 for target in targets)
    members = [target for target in targets if target.wave == wave]
    moving = [target for target in members if _is_moving(target, policy, now)]
    done = [target for target in members if target.stage in (Stage.ACTIVE, *FAILURES)]
    room = policy.wave_size - len(moving) - len(done) if wave else 0
    if room > 0:
        return Release(wave, waiting[:room])
    if moving or any(now < target.moved_at + 60 * policy.soak_minutes for target in done):
        return None
    return Release(wave + 1, waiting[: policy.wave_size])


def is_absent(target: Target, policy: Policy, now: float) -> bool:
    return target.stage is Stage.SENT and now - target.moved_at > policy.answer_seconds


def pooled(targets: Sequence[Target]) -> Shadow:
    reports = [astuple(target.shadow) for target in targets if target.shadow]
    sums = map(sum, zip(*reports, strict=True))
    return Shadow(**dict(zip(Shadow.__struct_fields__, sums, strict=False)))


@dataclass(frozen=True)
class Measure:
    name: str
    found: str
    limit: str
    passed: bool


def measures(shadow: Shadow, policy: Policy) -> list[Measure]:
    """What the shadow run found, beside each limit."""
    slowdown = shadow.new_ms / max(shadow.old_ms, 1)
    return [
        Measure(
            "Latency",
            f"{slowdown:.1f} times the old model's",
            f"{policy.max_slowdown:g} times",
            slowdown <= policy.max_slowdown,
        ),
        Measure(
            "Unsure",
            f"{shadow.new_unsure} of {shadow.frames} frames, against {shadow.old_unsure} before",
            f"{policy.max_unsure:g} points more",
            100 * (shadow.new_unsure - shadow.old_unsure) <= policy.max_unsure * shadow.frames,
        ),
        Measure(
            "Disagreement",
            f"{shadow.disagreed} of {shadow.compared} verdicts changed",
            f"{policy.max_disagreement:g}%",
            100 * shadow.disagreed <= policy.max_disagreement * shadow.compared,
        ),
        # Where most trees are healthy, a model that sees no disease at all disagrees only a little.
        Measure(
            "Missed disease",
            f"{shadow.missed} of {shadow.old_diseased} diseased frames now called healthy",
            f"{policy.max_missed:g}%",
            shadow.old_diseased < _LEAST_DISEASED_FRAMES
            or 100 * shadow.missed <= policy.max_missed * shadow.old_diseased,
        ),
    ]


def _try_canaries(
    policy: Policy, targets: Sequence[Target], waiting: list[str], now: float
) -> Halt | Release | Clear | None:
    tried = [t for t in targets if t.wave == 0 and t.stage not in (Stage.QUEUED, Stage.OFFLINE)]
    reported = [target for target in tried if target.shadow]
    moving = [
        target
        for target in tried
        if not target.shadow
        and _is_moving(target, policy, now)
        # One that is ready and has no report is waiting for a leaf, which may take until morning.
        and (target.stage is not Stage.READY or now - target.moved_at <= policy.answer_seconds)
    ]
    room = min(
        policy.canaries - len(reported) - len(moving),
        _MOST_TRIED_PER_CANARY * policy.canaries - sum(target.stage in OPEN for target in tried),
    )
    if waiting and room > 0:
        return Release(0, waiting[:room])
    if moving or not reported:
        return None
    broken = [measure for measure in measures(pooled(reported), policy) if not measure.passed]
    if broken:
        found = "; ".join(f"{m.name.lower()}: {m.found} (limit {m.limit})" for m in broken)
        return Halt(f"The shadow run is outside its limits on {found}.")
    return Clear()


def _is_moving(target: Target, policy: Policy, now: float) -> bool:
    return target.stage in UNDER_WAY and now - target.moved_at <= 60 * policy.patience_minutes


def failure_objection(policy: Policy, targets: Sequence[Target]) -> str:
    failed = [target for target in targets if target.stage in FAILURES and not target.forgiven]
    if canary := next((target for target in failed if target.wave == 0), None):
        return f"The canary {canary.node} failed: {canary.detail}."
    reached = sum(target.stage in (*UNDER_WAY, *FAILURES, Stage.ACTIVE) for target in targets)
    if 100 * len(failed) > policy.max_failed * reached:
        return (
            f"{len(failed)} of {reached} nodes failed (limit {policy.max_failed:g}%), "
            f"such as {failed[0].node}: {failed[0].detail}."
        )
    return ""
