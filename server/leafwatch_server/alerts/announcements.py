"""Retained MQTT topics for machines: each block's state, Home Assistant, and the sprayer."""

from typing import Any

import msgspec

from leafwatch import __version__, topics
from leafwatch_server.collector.link import Publish
from leafwatch_server.site import Site
from leafwatch_server.store import alerts, orchard, summaries

ORCHARD = f"{topics.ROOT}/_orchard"
"""No node's name starts with `_`."""
_REFRESH_SECONDS = 600

_SENSORS: dict[str, dict[str, str]] = {
    "state": {"name": "State"},
    "incidence_percent": {"name": "Incidence", "unit_of_measurement": "%"},
    "severity_percent": {"name": "Severity", "unit_of_measurement": "%"},
    "nodes_reporting": {"name": "Nodes reporting"},
    "nodes_expected": {"name": "Nodes expected"},
}


class Announcer:
    """Publishes what has changed, and everything again after a reconnection and now and then."""

    def __init__(self, site: Site, publish: Publish) -> None:
        self._site, self._publish = site, publish
        self._published: dict[str, bytes] = {}
        self._epoch = 0.0, 0.0

    def update(self, now: float, connected_at: float) -> None:
        if (epoch := (connected_at, now // _REFRESH_SECONDS)) != self._epoch:
            self._epoch, self._published = epoch, dict.fromkeys(self._published, b"")
        current = {topic: msgspec.json.encode(content) for topic, content in self._all(now).items()}
        for topic in self._published.keys() - current.keys():
            self._publish(topic, b"", retain=True)
        for topic, payload in current.items():
            if self._published.get(topic) != payload:
                self._publish(topic, payload, retain=True)
        self._published = current

    def _all(self, now: float) -> dict[str, dict[str, Any]]:
        with self._site.database.reading() as db:
            blocks, confirmed = summaries.blocks(db, now), alerts.for_sprayer(db, now)
            names = orchard.block_names(db)
        found: dict[str, dict[str, Any]] = {}
        for block in blocks:
            if self._site.settings.home_assistant.discovery:
                found |= self._discovery(block)
            found[_state_topic(block)] = {"v": 1, **vars(block)}
            del found[_state_topic(block)]["days"]
        for block_id, name in names.items():
            orders = [
                {
                    "id": alert.id,
                    "disease": alert.subject,
                    "confirmed_by": alert.confirmed_by,
                    "confirmed_at": alert.confirmed_at,
                    "expires_at": alert.confirmed_at + alerts.CONFIRMATION_SECONDS,
                }
                for alert in confirmed
                if alert.block_id == block_id
            ]
            found[f"{ORCHARD}/sprayer/{block_id}"] = {"v": 1, "block": name, "alerts": orders}
        return found

    def _discovery(self, block: summaries.Block) -> dict[str, dict[str, Any]]:
        device = f"leafwatch_block_{block.id}"
        entities = {
            ("sensor", key): {**details, "value_template": f"{{{{ value_json.{key} }}}}"}
            | ({} if key == "state" else {"state_class": "measurement"})
            for key, details in _SENSORS.items()
        }
        entities["binary_sensor", "alert"] = {
            "name": "Disease alert",
            "device_class": "problem",
            # "None" is Home Assistant's unknown: a block that nobody can see is not "OK".
            "value_template": "{{ {'alert': 'ON', 'unknown': 'None'}"
            ".get(value_json.state, 'OFF') }}",
        }
        prefix = self._site.settings.home_assistant.prefix
        return {
            f"{prefix}/{component}/{device}/{key}/config": {
                **entity,
                "unique_id": f"{device}_{key}",
                "state_topic": _state_topic(block),
                "expire_after": 3 * _REFRESH_SECONDS,
                "device": {
                    "identifiers": [device],
                    "name": f"Leafwatch {block.name}",
                    "sw_version": __version__,
                },
            }
            for (component, key), entity in entities.items()
        }


def _state_topic(block: summaries.Block) -> str:
    return f"{ORCHARD}/blocks/{block.id}"
