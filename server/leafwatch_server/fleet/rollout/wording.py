"""A rollout in words, the same on the command line and on the dashboard."""

from collections import Counter
from collections.abc import Sequence

from leafwatch.updates.wire import Stage
from leafwatch_server.fleet.rollout.plan import Plan
from leafwatch_server.fleet.rollout.waves import Rollout, State, Target


def kilobytes(count: float) -> str:
    return f"{count / 1e6:,.1f} MB" if count >= 1e6 else f"{count / 1000:.0f} KB"


def summary(plan: Plan) -> str:
    bundle, policy, count = plan.bundle, plan.policy, len(plan.sizes)
    canaries = min(policy.canaries, count)
    first = {0: "no shadow run", 1: "1 canary"}.get(canaries, f"{canaries} canaries")
    return (
        f"{bundle.manifest.name} (id {bundle.id}) to {count} node{'s' * (count > 1)}, about "
        f"{kilobytes(sum(plan.costs.values()))} in all: {first}, then waves of {policy.wave_size}."
    )


def tally(counts: Counter[Stage]) -> str:
    return ", ".join(f"{count} {stage}" for stage, count in counts.most_common())


def situation(rollout: Rollout, targets: Sequence[Target]) -> str:
    """What the rollout is doing or waiting for."""
    stages = Counter(target.stage for target in targets)
    if rollout.state is State.UNSIGNED:
        return "The signing key is kept elsewhere: nothing is sent until the orders are signed."
    if rollout.state is State.PAUSED:
        return "Nothing is sent, and no node switches, until it is resumed."
    if rollout.state is not State.RUNNING:
        return rollout.reason
    if stages.keys() == {Stage.QUEUED}:
        return "The collector sends the first orders as soon as it is running."
    if not rollout.cleared:
        return "Canaries run it beside their present model before any node switches."
    if stages.keys() & {Stage.QUEUED, Stage.SENT, Stage.DOWNLOADING, Stage.TESTING, Stage.READY}:
        wave = max(target.wave or 0 for target in targets)
        return f"Wave {wave} is under way." if wave else "The canaries are switching."
    return "The nodes that are left will catch up when they can."


def wave_of(target: Target) -> str | None:
    return None if target.wave is None else str(target.wave or "canary")


def note_on(target: Target) -> str:
    if target.stage is Stage.DOWNLOADING:
        return f"{kilobytes(target.size - target.remaining)} of {kilobytes(target.size)}"
    return "" if target.stage in (Stage.QUEUED, Stage.SENT) else target.detail
