"""The small facts that a node remembers across restarts. The outbox saves them."""

from msgspec import Struct

from leafwatch.messages import Outcome


class Text(Struct, frozen=True):
    """An SMS that the modem took."""

    at: float
    number: str
    label: str


class Notes(Struct, kw_only=True):
    dropped_records: int = 0
    dropped_pictures: int = 0
    month: str = ""
    month_bytes: int = 0
    captured_at: float = 0
    pictured_at: dict[str, float] = {}
    """When each kind of finding last brought a crop."""
    next_chunk: dict[str, int] = {}
    """How far each partly sent picture has got."""
    outcomes: list[Outcome] = []
    texts: list[Text] = []
