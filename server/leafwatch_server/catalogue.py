"""The models that this server knows: built-in ones, and bundles that an admin has added."""

import logging
import threading
from functools import lru_cache
from pathlib import Path

from leafwatch import LeafwatchError, load_model
from leafwatch.bundle import SUFFIX, built_in_names, find_bundle
from leafwatch.bundle.manifest import Manifest
from leafwatch.pipeline.examination import Examination
from leafwatch.pipeline.model import Model
from leafwatch_server.site import Site

log = logging.getLogger(__name__)

_Source = tuple[str | Path, float]
"""What `find_bundle` takes, and when it last changed."""
_one_at_a_time = threading.Lock()


def manifests(site: Site) -> dict[str, Manifest]:
    """By the name to choose them with."""
    known = {name: _manifest(source) for name, source in _sources(site).items()}
    return {name: manifest for name, manifest in known.items() if manifest}


def examine(
    site: Site, name: str, photo: bytes, leaves_across: float | None
) -> tuple[Manifest, Examination]:
    sources = _sources(site)
    if name not in sources:
        raise LeafwatchError(f"there is no model {name!r}: choose among {', '.join(sources)}")
    with _one_at_a_time:  # a model serves one thread, and a large photo takes much memory
        model = _model(sources[name])
        return model.manifest, model.examine(photo, leaves_across=leaves_across)


def add(site: Site, file: Path) -> Path:
    """Copy in a bundle that loads here."""
    target = site.models / f"{file.stem}{SUFFIX}"
    load_model(file).bundle.write(target)
    return target


def _sources(site: Site) -> dict[str, _Source]:
    sources: dict[str, _Source] = {name: (name, 0) for name in built_in_names()}
    for file in sorted(site.models.glob(f"[!.]*{SUFFIX}")):
        sources[file.name if file.stem in sources else file.stem] = file, file.stat().st_mtime
    return sources


@lru_cache(maxsize=256)
def _manifest(source: _Source) -> Manifest | None:
    try:
        return find_bundle(source[0]).manifest
    except LeafwatchError as error:
        log.warning("Leaving out a model: %s", error)
        return None


@lru_cache(maxsize=3)
def _model(source: _Source) -> Model:
    return load_model(source[0])
