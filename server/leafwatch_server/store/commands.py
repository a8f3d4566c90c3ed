"""Commands for nodes, repeated until the node answers or they expire."""

import secrets
from collections.abc import Sequence

from sqlalchemy import Connection, insert, select, update

from leafwatch import messages
from leafwatch.messages import Capture, Command, Configure, Outcome, Resend, SendPicture
from leafwatch_server.days import DAY
from leafwatch_server.store.database import AnyRow
from leafwatch_server.store.tables import commands

Action = Capture | SendPicture | Resend | Configure

_REPEAT_SECONDS = 900
_LIFE_DAYS = {Capture: 1, SendPicture: 7, Resend: 90, Configure: 30}
_c = commands.c


def queue(db: Connection, node: str, action: Action, now: float) -> str:
    """Give the command's id."""
    command = Command(id=secrets.token_hex(16), action=action)
    db.execute(
        insert(commands),
        {
            "id": command.id,
            "node": node,
            "created_at": now,
            "expires_at": now + _LIFE_DAYS[type(action)] * DAY,
            "payload": messages.encode(command),
            "due_at": now,
        },
    )
    return command.id


def due(db: Connection, now: float) -> Sequence[AnyRow]:
    return db.execute(select(commands).where(_c.due_at <= now).order_by(_c.created_at)).all()


def note_sent(db: Connection, now: float) -> None:
    """Put off what is `due`, and give up on what has expired."""
    was_due = update(commands).where(_c.due_at <= now)
    db.execute(was_due.where(_c.expires_at <= now).values(due_at=None))
    db.execute(was_due.values(due_at=now + _REPEAT_SECONDS))


def wake(db: Connection, node: str, now: float) -> None:
    """The node has just connected, perhaps without what the broker once held for it."""
    db.execute(update(commands).where(_c.node == node, _c.due_at > now), {"due_at": now})


def note_outcome(db: Connection, node: str, outcome: Outcome) -> None:
    its = update(commands).where(_c.id == outcome.command, _c.node == node)
    db.execute(its.values(due_at=None, ok=outcome.ok, detail=outcome.detail[:500]))


def recent(db: Connection, node: str, limit: int = 5) -> Sequence[AnyRow]:
    its = select(commands).where(_c.node == node)
    return db.execute(its.order_by(_c.created_at.desc()).limit(limit)).all()
