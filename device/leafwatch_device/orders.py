"""Carry out the collector's commands, each once however often it arrives."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

from msgspec import Struct

from leafwatch import LeafwatchError, messages, topics
from leafwatch.messages import (
    Capture,
    Command,
    Configure,
    MessageError,
    Outcome,
    RecordId,
    Resend,
    SendPicture,
)
from leafwatch_device.lookout import Lookout, full_picture
from leafwatch_device.overrides import Configuration
from leafwatch_device.storage.card import Card
from leafwatch_device.storage.pictures import FRAME
from leafwatch_device.uplink.allowance import Allowance

_REMEMBERED = 100
REVERTED = "the collector was not heard under the new settings, so the old ones are back"

log = logging.getLogger(__name__)


class _AnyCommand(Struct):
    id: RecordId


@dataclass(frozen=True)
class Trial:
    """New settings, in force but not saved until the collector is heard under them."""

    command: str
    configuration: Configuration


@dataclass(frozen=True)
class Orders:
    configuration: Configuration
    card: Card
    lookout: Lookout
    allowance: Allowance
    publish: Callable[[str, bytes], None]

    def obey(self, payload: bytes) -> Trial | None:
        """Answer one command. A change of settings is returned instead, to be tried."""
        try:
            command_id = messages.decode(payload, _AnyCommand).id
        except MessageError as error:
            log.warning("an unreadable command is ignored: %s", error)
            return None
        if not self.repeat_answer(command_id):
            try:
                action = messages.decode(payload, Command).action
                if isinstance(action, Configure):
                    changed = self.configuration.changed(action.settings)
                    # This stands unless the trial succeeds, so a power cut reverts it too.
                    self._remember(Outcome(command=command_id, ok=False, detail=REVERTED))
                    return Trial(command_id, changed)
                self.answer(command_id, True, self._carry_out(action))
            except LeafwatchError as error:
                self.answer(command_id, False, str(error))
        return None

    def keep(self, trial: Trial) -> None:
        try:
            trial.configuration.save()
        except OSError as error:
            self.answer(trial.command, False, f"in force, but only until a restart: {error}")
        else:
            self.answer(trial.command, True, "the new settings are in force")

    def answer(self, command_id: str, ok: bool, detail: str) -> None:
        log.info("command %s: %s", "done" if ok else "failed", detail)
        self._remember(Outcome(command=command_id, ok=ok, detail=detail[:500]))
        self.repeat_answer(command_id)

    def repeat_answer(self, command_id: str) -> bool:
        """False if this command is new."""
        for outcome in self.card.notes.outcomes:
            if outcome.command == command_id:
                self.publish(topics.OUTCOME, messages.encode(outcome))
                return True
        return False

    def _remember(self, outcome: Outcome) -> None:
        others = [other for other in self.card.notes.outcomes if other.command != outcome.command]
        self.card.notes.outcomes = [*others, outcome][-_REMEMBERED:]
        self.card.outbox.save_notes()

    def _carry_out(self, action: Capture | SendPicture | Resend) -> str:
        if isinstance(action, Resend):
            return f"{self.card.outbox.resend(action.since)} records will be sent again"
        if isinstance(action, SendPicture):
            return self._send_picture(action.record)
        record = self.lookout.look()
        if not record or self.lookout.problem:
            raise LeafwatchError(self.lookout.problem or "the watched folder has no new photo")
        return f"captured: {record.diagnosis.status}"

    def _send_picture(self, record: str) -> str:
        pictures = self.card.pictures
        if not pictures.find(record, "full"):
            frame = pictures.find(record, FRAME)
            if not (frame and self.card.outbox.holds(record) and (kept := pictures.read(frame))):
                raise LeafwatchError("the node no longer has that frame")
            content = full_picture(kept)
            if not self.allowance.allows(len(content)):
                raise LeafwatchError("that would pass this month's data cap, data.monthly_mb")
            if not pictures.add(record, "full", content):
                raise LeafwatchError("the node has no room to queue the picture")
        return "the picture is on its way"
