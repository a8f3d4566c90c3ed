"""Carry out one update, and die by SIGKILL just before the Nth change to the card.

python one_update.py CARD SCRIPT N
"""

import os
import pickle
import signal
import sys
import time
from pathlib import Path

from leafwatch.messages import decode, encode
from leafwatch.updates import wire
from leafwatch.updates.wire import Ask, Progress, Stage, Want
from leafwatch_device.updates import Updater


def updater_on(card, public_key, said):
    return Updater(
        folder=card,
        node="a",
        public_key=public_key,
        model="demo",
        publish=lambda kind, payload: said.append((kind, payload)),
        allowance=lambda: 10**9,
        recent_frames=lambda count: [],
    )


def update(card, public_key, offer, parcels, on_tick=lambda: None):
    """Play the collector until the order is settled; give the updater and its last report."""
    said = []
    updater = updater_on(card, public_key, said)
    updater.receive(wire.OFFER, offer)
    while True:
        if not said:
            time.sleep(0.05)
            on_tick()
            updater.tick()
            continue
        kind, payload = said.pop(0)
        if kind == wire.WANT:
            want = decode(payload, Want)
            [parcel] = [parcel for parcel in parcels if parcel.packed_sha256 == want.parcel]
            for offset in range(want.offset, parcel.packed_size, wire.CHUNK_BYTES):
                chunk = parcels[parcel][offset : offset + wire.CHUNK_BYTES]
                updater.receive(wire.chunk_kind(parcel, offset), chunk)
        elif (progress := decode(payload, Progress)).stage is Stage.READY:
            updater.receive(wire.ASK, encode(Ask(serial=progress.serial, switch=True)))
        elif progress.stage in (Stage.ACTIVE, Stage.FAILED):
            return updater, progress


def die_before(step, card):
    def watch(event, arguments):
        nonlocal step
        writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        changes = writes or event in ("os.rename", "os.remove")
        if changes and str(arguments[0]).startswith(card):
            step -= 1
            if step < 0:
                os.killpg(0, signal.SIGKILL)  # the trial's process too, as in a power cut

    os.setpgid(0, 0)
    sys.addaudithook(watch)


if __name__ == "__main__":
    script = pickle.loads(Path(sys.argv[2]).read_bytes())
    die_before(int(sys.argv[3]), sys.argv[1])
    update(Path(sys.argv[1]), *script)
