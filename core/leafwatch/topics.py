"""The MQTT topic tree: a node writes below `up`, and reads below `down`, under its own name."""

import re

from leafwatch.errors import LeafwatchError

ROOT = "leafwatch"
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")

DIAGNOSES, PICTURE, HEARTBEAT, PRESENCE, OUTCOME = (
    "diagnoses",
    "picture",
    "heartbeat",
    "presence",
    "outcome",
)
RECEIPT, COMMAND = "receipt", "command"


def is_node_name(name: str) -> bool:
    return _NAME.fullmatch(name) is not None


def check_node_name(name: str) -> str:
    """The name, if it is safe as a topic level, a broker user and a file name."""
    if not is_node_name(name):
        raise LeafwatchError(
            f"{name!r} cannot name a node: use up to 64 of the letters A-Z, digits, '-', '_' "
            "and '.', starting with a letter or digit"
        )
    return name


def up(node: str, kind: str) -> str:
    """From a node to the collector. `kind` may have several levels, or be a wildcard."""
    return f"{ROOT}/{node}/up/{kind}"


def down(node: str, kind: str) -> str:
    """From the collector to a node."""
    return f"{ROOT}/{node}/down/{kind}"


def split(topic: str) -> tuple[str, str]:
    """The node and the kind in a topic made by `up` or `down`; the kind may be empty."""
    _, node, _, kind = [*topic.split("/", 3), "", "", ""][:4]
    return node, kind
