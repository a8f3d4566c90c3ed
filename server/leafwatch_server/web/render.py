"""Templates, their filters, and what routes share."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path
from typing import Annotated, Any, TypeVar

import fastapi
import jinja2
from fastapi import Depends, HTTPException, Query, Request
from fastapi.responses import HTMLResponse, RedirectResponse
from markupsafe import Markup
from starlette.datastructures import FormData

from leafwatch import __version__
from leafwatch.text import percent
from leafwatch_server.alerts.delivery import headline
from leafwatch_server.days import span
from leafwatch_server.settings import plain
from leafwatch_server.store import alerts
from leafwatch_server.store.database import AnyRow

Id = Annotated[int, fastapi.Path(ge=0, lt=2**31)]
PageNumber = Annotated[int, Query(alias="page", ge=1, le=10**6)]
PAGE_SIZE = 36

_Item = TypeVar("_Item")
_PACKAGE = Path(__file__).parents[1]


async def _form(request: Request) -> FormData:
    return await request.form()


WholeForm = Annotated[FormData, Depends(_form)]
"""For a form whose fields are not known beforehand."""


@dataclass(frozen=True)
class Paging:
    """Ask for `limit` rows at `offset`: the one beyond the page shows that there is another."""

    number: int
    limit: int = PAGE_SIZE + 1

    @property
    def offset(self) -> int:
        return (self.number - 1) * PAGE_SIZE

    def of(self, rows: Sequence[_Item]) -> dict[str, Any]:
        """A template's `rows`, and what `pager` needs."""
        return {"rows": rows[:PAGE_SIZE], "number": self.number, "more": len(rows) > PAGE_SIZE}


def _percent(value: float | None) -> str:
    return "\N{EN DASH}" if value is None else percent(value)


def _progress(command: AnyRow) -> str:
    if command.ok is None:
        return "waiting for the node" if command.due_at else "the node never answered"
    return ("done" if command.ok else "failed") + (f" ({command.detail})" if command.detail else "")


@jinja2.pass_context
def _csrf(context: jinja2.runtime.Context) -> Markup:
    field = Markup('<input type="hidden" name="csrf" value="{}">')
    return field.format(context["request"].state.csrf)


_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader([_PACKAGE / "web/templates", _PACKAGE / "fleet/templates"]),
    autoescape=True,
    auto_reload=False,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals |= {"csrf": _csrf, "version": __version__, "headline": headline}
_templates.filters |= {
    "ago": lambda at: f"{span(time.time() - at)} ago" if at else "never",
    "when": lambda at: datetime.fromtimestamp(at).strftime("%-d %b %Y, %H:%M"),
    "short_day": lambda at: datetime.fromtimestamp(at).strftime("%-d %b"),
    "day": lambda day: f"{date.fromordinal(day) if isinstance(day, int) else day:%-d %b %Y}",
    "sentence": lambda text: f"{text[:1].upper()}{text[1:].rstrip('.')}.",
    "progress": _progress,
    "percent": _percent,
    "confidence": lambda share: _percent(share and min(100 * share, 99)),  # no model is certain
    "words": lambda label: plain(label or "").capitalize(),
}


def warm_up() -> None:
    """Compile the templates now, so that nobody's first page waits for it."""
    for name in _templates.list_templates():
        _templates.get_template(name)


def page(
    request: Request, template: str, status_code: int = 200, /, **context: Any
) -> HTMLResponse:
    state, unattended = request.app.state, 0
    if person := getattr(request.state, "person", None):
        with state.site.database.reading() as db:
            unattended = alerts.count_unattended(db, time.time())
    shared = {
        "request": request,
        "person": person,
        "admin": person and person.role == "admin",
        "unattended": unattended,
        "demo": bool(state.open_secret),
        "outage": state.outage(),
        "now": time.time(),
    }
    return HTMLResponse(_templates.get_template(template).render(shared | context), status_code)


def see(path: str) -> RedirectResponse:
    """The answer to a form."""
    return RedirectResponse(path, 303)


def found(thing: _Item | None, what: str) -> _Item:
    if thing is None:
        raise HTTPException(404, f"There is no such {what}")
    return thing


def attachment(name: str) -> dict[str, str]:
    """The header that makes a response a download."""
    return {"Content-Disposition": f'attachment; filename="{name}"'}
