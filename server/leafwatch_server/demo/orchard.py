"""Start the demo's parts, keep them fed, and stop them all."""

import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from itertools import cycle
from pathlib import Path

from leafwatch import LeafwatchError, load_model
from leafwatch.bundle import built_in_names
from leafwatch.photos import find_photos
from leafwatch_server import catalogue
from leafwatch_server.alerts.delivery import headline
from leafwatch_server.collector import intake
from leafwatch_server.collector.service import Collector
from leafwatch_server.demo import outbreak
from leafwatch_server.demo.broker import HOST, loopback_broker
from leafwatch_server.demo.nodes import Node
from leafwatch_server.settings import Broker, Settings
from leafwatch_server.site import Site
from leafwatch_server.store import alerts, diagnoses, orchard
from leafwatch_server.web.app import create_app
from leafwatch_server.web.serving import listen, serving

_USUAL_PORT = 8000
_PLACES = (
    ("node-1", "Hillside", "H1"),
    ("node-2", "Hillside", "H2"),
    ("node-3", "Riverside", "R1"),
)
_BRISK_SECONDS, _SLOW_SECONDS = 2, 15


def run_demo(
    *,
    photos: Path | None,
    model: str | None,
    port: int | None,
    seconds: float,
    stop: threading.Event,
    say: Callable[[str], None],
) -> int:
    """Run until `stop` or for `seconds`, and give the number of diagnoses that nodes delivered."""
    files = _photos_in(photos) if photos else []
    model = model or ("any" if photos else outbreak.MODEL)
    load_model(model)
    with ExitStack() as stack:
        listener = stack.enter_context(listen(HOST, _free_port() if port is None else port))
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="leafwatch-demo-")))
        broker = Broker(HOST, stack.enter_context(loopback_broker()))
        site = stack.enter_context(Site.open(folder, Settings(broker=broker)))
        if model.lower() not in built_in_names():
            model = str(catalogue.add(site, Path(model)))
        nodes = [Node(*place, home=folder / place[0]) for place in _PLACES]
        with site.database.writing() as db:
            for node in nodes:
                orchard.place(db, node.name, node.block, node.tree)
        past = [] if photos else outbreak.past(nodes)
        intake.take(site.database, past, lambda *_, **__: None)
        collector = stack.enter_context(Collector(site))
        processes = [
            stack.enter_context(node.running(model, broker.port, drawn=not photos))
            for node in nodes
        ]
        if photos:
            _deal(photos, files, nodes)
        app = create_app(site, lambda: collector.problem, without_login=True)
        say(f"The dashboard is at {stack.enter_context(serving(app, listener))} (Ctrl-C stops)")

        end, next_frame, step, told = time.monotonic() + seconds, 0.0, 0, set()
        while time.monotonic() < end and not stop.wait(0.2):
            for node, process in zip(nodes, processes, strict=True):
                # Ctrl-C reaches the nodes too, perhaps first.
                if process.poll() is not None and not stop.wait(1):
                    raise node.failure()
            if not photos and time.monotonic() >= next_frame:
                outbreak.photograph(nodes, step)
                step += 1
                pause = _BRISK_SECONDS if step < outbreak.BRISK_STEPS else _SLOW_SECONDS
                next_frame = time.monotonic() + pause
            with site.database.reading() as db:
                for alert in alerts.ongoing(db, time.time()):
                    if alert.id not in told:
                        told.add(alert.id)
                        say(f"Alert: {headline(alert)}. {alert.summary}")
        for process in processes:
            process.terminate()
        with site.database.reading() as db:
            return diagnoses.count(db) - len(past)


def _free_port() -> int:
    try:
        listen(HOST, _USUAL_PORT).close()
    except LeafwatchError:
        return 0
    return _USUAL_PORT


def _photos_in(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise LeafwatchError(f"{folder} is not a folder")
    if not (files := find_photos(folder)):
        raise LeafwatchError(f"there is no photo in {folder}")
    return files


def _deal(folder: Path, files: Sequence[Path], nodes: Sequence[Node]) -> None:
    for file, node in zip(files, cycle(nodes)):
        link = node.camera / file.relative_to(folder)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(file.resolve())
