"""Watch an installed model at work, and return to the one before it if it keeps failing."""

from leafwatch.updates.wire import Stage
from leafwatch_device.updates.store import Store

MOST_CRASHES = 3
PROVEN_AFTER = 20
"""Diagnoses. Until then every crash counts; afterwards only crashes in a row do."""


def diagnosing(store: Store) -> None:
    if store.state.installed and store.state.installed[-1].successes < PROVEN_AFTER:
        store.change_active(in_use=True)


def succeeded(store: Store) -> None:
    if store.state.installed:
        active = store.state.installed[-1]
        successes = min(active.successes + 1, PROVEN_AFTER)
        crashes = 0 if successes == PROVEN_AFTER else active.crashes
        store.change_active(successes=successes, crashes=crashes, in_use=False)


def crashed(store: Store, reason: str) -> int | None:
    """Count a crash. If it is one too many, drop the model and give its order's serial."""
    if not store.state.installed:
        return None
    active = store.state.installed[-1]
    if active.crashes + 1 < MOST_CRASHES:
        store.change_active(crashes=active.crashes + 1, in_use=False)
        return None
    store.end(active.serial, Stage.REVERTED, f"it failed {MOST_CRASHES} times; last: {reason}")
    return active.serial


def was_in_use(store: Store) -> bool:
    return bool(store.state.installed) and store.state.installed[-1].in_use
