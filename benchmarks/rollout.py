"""Roll a bad model and then a good one out to many nodes, over links that keep dropping.

Each node is the daemon's own link and updater, with its trial process, on an enrolment file. It
reaches Mosquitto over TLS through a relay that counts its bytes. Four drawn leaves stand in for
its camera. The last line printed is JSON.
"""

import argparse
import json
import logging
import multiprocessing
import random
import statistics
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from leafwatch_server.fleet.rollout import wording
from tests.fleet.rig import Farm, MeteredRelay, Node, mislabelled, retrained

NODES_PER_PROCESS = 50
"""Paho's select() cannot watch a file numbered past 1023."""
ASLEEP_EVERY = 25
MEAN_BYTES_BETWEEN_DROPS = 20_000


def host_nodes(folder, port, numbers, pipe):
    """Run these nodes, and answer the benchmark's words with the state of each."""
    logging.disable(logging.WARNING)
    relays = {number: MeteredRelay(port) for number in numbers}
    nodes = {
        number: Node(folder / f"data/nodes/n{number}.toml", folder / f"n{number}", port=relay.port)
        for number, relay in relays.items()
    }
    for node in nodes.values():
        node.start()
    while True:
        for node in nodes.values():
            node.work()
        if not pipe.poll(0.1):
            continue
        word = pipe.recv()
        for number, relay in relays.items():
            if word == "drop":
                chance = random.Random(number)
                relay.billed = relay.cuts = 0
                relay.renew(lambda c=chance: c.expovariate(1 / MEAN_BYTES_BETWEEN_DROPS))
            elif word == "sleep" and number % ASLEEP_EVERY == 1:
                nodes[number].stop()
            elif word == "wake" and not nodes[number].link:
                nodes[number].start()
        pipe.send({f"n{n}": (nodes[n].models_run, r.billed, r.cuts) for n, r in relays.items()})


def follow(farm, condition, seconds):
    """Wait for the condition on the nodes' stages, for a halt, or until the time is up."""
    deadline, shown = time.monotonic() + seconds, 0.0
    while not condition(stages := list(farm.stages().values())) and time.monotonic() < deadline:
        if farm.rollout().state == "halted":
            return
        if time.monotonic() > shown + 15:
            shown = time.monotonic()
            print(" ", wording.tally(Counter(stages)), flush=True)
        time.sleep(1)


def head_update_bytes(farm):
    """A new head and gate for `mango`, the largest built in, on a link that holds."""
    relay = MeteredRelay(farm.port)
    node = farm.node("mango", crop="mango", port=relay.port)
    farm.until(lambda: farm.listed()["mango"].model)
    relay.billed, bundle = 0, retrained(base="mango")
    farm.roll_out(bundle, "--node", "mango")
    farm.until(lambda: farm.listed()["mango"].model_id == bundle.id and not node.link.is_busy)
    node.stop()
    return relay.billed


def measure(farm, count, seconds):
    roster = farm.folder / "nodes.csv"
    rows = (f"n{number},Block {number % 8},{number},demo" for number in range(count))
    roster.write_text("\n".join(["node,block,tree,crop", *rows]))
    began = time.monotonic()
    farm.fleet("enroll", roster)
    enrol_seconds = time.monotonic() - began
    farm.start_broker()
    farm.start_collector()
    head_bytes = head_update_bytes(farm)
    context, pipes = multiprocessing.get_context("spawn"), []
    for first in range(0, count, NODES_PER_PROCESS):
        ours, theirs = context.Pipe()
        numbers = range(first, min(first + NODES_PER_PROCESS, count))
        host = context.Process(target=host_nodes, args=(farm.folder, farm.port, numbers, theirs))
        host.start()
        for step in (ours.close, host.join, host.kill):  # undone last to first
            farm.callback(step)
        pipes.append(ours)

    def tell(word):
        for pipe in pipes:
            pipe.send(word)
        return {name: state for pipe in pipes for name, state in pipe.recv().items()}

    tell("hello")
    farm.until_reported()
    bad, good, quick = mislabelled(), retrained(), ("--all", "--answer-seconds", 20)

    print("A model with its classes in the wrong order:", flush=True)
    tell("drop")
    farm.roll_out(bad, *quick)
    follow(farm, lambda _: farm.rollout().state != "running", seconds)
    print(f"  {farm.rollout().state}. {farm.rollout().reason}")
    reached = {name: t.wave for name, t in farm.targets().items() if t.wave is not None}
    farm.fleet("rollback")
    follow(farm, lambda stages: set(stages) == {"recalled"}, seconds)

    print("A new head and gate, with some nodes asleep and a restart of the collector:", flush=True)
    tell("sleep")
    tell("drop")
    began = time.monotonic()
    farm.roll_out(good, *quick)
    follow(farm, lambda stages: stages.count("active") >= count // 3, seconds)
    farm.stop_collector()
    farm.start_collector()
    follow(farm, lambda stages: set(stages) <= {"active", "offline"}, seconds)
    late = list(farm.stages().values()).count("offline")
    tell("wake")
    follow(farm, lambda _: farm.rollout().state != "running", seconds)
    rollout_seconds = time.monotonic() - began

    states = tell("report")
    ran_bad = {name for name, (models, _, _) in states.items() if bad.id in models}
    return {
        "nodes": count,
        "on_right_model": sum(models[-1] == good.id for models, _, _ in states.values()),
        "bad_model_past_canaries": len(ran_bad | {name for name, wave in reached.items() if wave}),
        "head_update_kb": round(head_bytes / 1000, 1),
        "bad_model_tried_by": len(reached),
        "mean_kb_with_drops": round(statistics.fmean(s[1] for s in states.values()) / 1000, 1),
        "links_dropped": sum(cuts for _, _, cuts in states.values()),
        "caught_up_later": late,
        "enrol_seconds": round(enrol_seconds, 1),
        "rollout_seconds": round(rollout_seconds),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=200)
    parser.add_argument("--seconds", type=float, default=1200, help="the longest wait for a step")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Farm(folder) as farm:
        logging.disable(logging.WARNING)
        result = measure(farm, options.nodes, options.seconds)
    print(json.dumps(result))
    passed = result["on_right_model"] == options.nodes and not result["bad_model_past_canaries"]
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
