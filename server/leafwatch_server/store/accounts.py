"""Users, browser sessions and API tokens. Only hashes of secrets are stored."""

import hashlib
import hmac
import math
import secrets
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from sqlalchemy import Connection, delete, insert, select

from leafwatch.errors import LeafwatchError
from leafwatch_server.days import DAY
from leafwatch_server.store.database import AnyRow, Database, upsert
from leafwatch_server.store.tables import login_attempts, passes, users

Role = Literal["viewer", "admin"]

LEAST_PASSWORD, MOST_PASSWORD = 10, 1000
SESSION_SECONDS = 30 * DAY
_MOST_NAME = 64
_WINDOW_SECONDS = 300
_TRIES_AT_NAME_FROM_ADDRESS, _TRIES_FROM_ADDRESS, _TRIES_AT_NAME = 5, 20, 50
_COST = 15  # scrypt's N as a power of two: 32 MB for each check


class TooManyAttempts(LeafwatchError):
    def __init__(self, seconds: int) -> None:
        super().__init__(f"too many failed logins: try again in {math.ceil(seconds / 60)} min")
        self.seconds = seconds


@dataclass(frozen=True)
class Person:
    name: str
    role: Role


def set_user(db: Connection, name: str, role: Role, password: str) -> None:
    """Add a user or replace one, which ends their sessions."""
    name = _checked(name)
    if not LEAST_PASSWORD <= len(password) <= MOST_PASSWORD:
        raise LeafwatchError(f"a password needs {LEAST_PASSWORD} to {MOST_PASSWORD} characters")
    values = {"role": role, "password_hash": _hashed(password, _COST, secrets.token_hex(16))}
    adding = upsert(db, users).values(name=name, **values)
    db.execute(adding.on_conflict_do_update(index_elements=["name"], set_=values))
    _end_sessions(db, name)


def remove_user(db: Connection, name: str) -> None:
    if not db.execute(delete(users).where(users.c.name == _folded(name))).rowcount:
        raise LeafwatchError(f"there is no user {name!r}")
    _end_sessions(db, _folded(name))


def role_of(db: Connection, name: str) -> Role | None:
    return db.scalars(select(users.c.role).where(users.c.name == _folded(name))).first()


def list_users(db: Connection) -> Sequence[AnyRow]:
    return db.execute(select(users.c.name, users.c.role).order_by(users.c.name)).all()


def log_in(database: Database, name: str, password: str, address: str, now: float) -> str | None:
    """A new session's secret, or None for a wrong name or password."""
    name = _folded(name)[:_MOST_NAME].replace("\0", " ")
    a = login_attempts.c
    with database.writing() as db:
        db.execute(delete(login_attempts).where(a.at < now - _WINDOW_SECONDS))
        tries = db.execute(select(login_attempts).where((a.name == name) | (a.address == address)))
        tried = tries.all()
        for limit, times in (
            (_TRIES_AT_NAME_FROM_ADDRESS, [t.at for t in tried if t[1:3] == (name, address)]),
            (_TRIES_FROM_ADDRESS, [t.at for t in tried if t.address == address]),
            (_TRIES_AT_NAME, [t.at for t in tried if t.name == name]),
        ):
            if len(times) >= limit:
                raise TooManyAttempts(math.ceil(min(times) + _WINDOW_SECONDS - now))
        # Counted before the slow check, so that attempts in parallel are limited too.
        db.execute(insert(login_attempts).values(name=name, address=address, at=now))
        user = db.execute(select(users).where(users.c.name == name)).first()
    # An unknown name costs the same time as a known one.
    stored = user.password_hash if user else f"scrypt${_COST}$$"
    _, cost, salt, _ = stored.split("$")
    if not (hmac.compare_digest(_hashed(password, int(cost), salt), stored) and user):
        return None
    with database.writing() as db:
        db.execute(delete(login_attempts).where(a.name == name, a.address == address))
        db.execute(delete(passes).where(passes.c.expires_at < now))
        return _issue(db, name, user.role, now + SESSION_SECONDS)


def log_out(db: Connection, secret: str) -> None:
    its = passes.c.secret_hash == _fingerprint(secret), passes.c.expires_at.is_not(None)
    db.execute(delete(passes).where(*its))


def holder(db: Connection, secret: str, now: float) -> Person | None:
    """Whose session or token this is."""
    row = db.execute(select(passes).where(passes.c.secret_hash == _fingerprint(secret))).first()
    return Person(row.name, row.role) if row and (row.expires_at or math.inf) > now else None


def add_token(db: Connection, name: str, role: Role) -> str:
    name = _checked(name)
    if any(token.name == name for token in list_tokens(db)):
        raise LeafwatchError(f"there is already a token called {name!r}: remove it first")
    return _issue(db, name, role, None)


def remove_token(db: Connection, name: str) -> None:
    its = passes.c.name == _folded(name), passes.c.expires_at.is_(None)
    if not db.execute(delete(passes).where(*its)).rowcount:
        raise LeafwatchError(f"there is no token {name!r}")


def list_tokens(db: Connection) -> Sequence[AnyRow]:
    tokens = select(passes.c.name, passes.c.role).where(passes.c.expires_at.is_(None))
    return db.execute(tokens.order_by(passes.c.name)).all()


def _issue(db: Connection, name: str, role: Role, expires_at: float | None) -> str:
    secret = f"lw1_{secrets.token_urlsafe(32)}"
    row = {"secret_hash": _fingerprint(secret), "name": name, "role": role}
    db.execute(insert(passes).values(**row, expires_at=expires_at))
    return secret


def _end_sessions(db: Connection, name: str) -> None:
    db.execute(delete(passes).where(passes.c.name == name, passes.c.expires_at.is_not(None)))


def _hashed(password: str, cost: int, salt: str) -> str:
    typed = unicodedata.normalize("NFKC", password).encode()
    key = hashlib.scrypt(typed, salt=salt.encode(), n=2**cost, r=8, p=3, maxmem=2**27)
    return f"scrypt${cost}${salt}${key.hex()}"


def _fingerprint(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def _folded(name: str) -> str:
    """Phones add a capital and a space."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def _checked(name: str) -> str:
    name = _folded(name)
    if not 0 < len(name) <= _MOST_NAME or not name.isprintable():
        raise LeafwatchError(f"a name needs 1 to {_MOST_NAME} printable characters")
    return name
