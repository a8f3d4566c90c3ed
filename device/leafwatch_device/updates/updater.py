"""Carry an order from its arrival to the switch: verify, download, try, report, wait, switch."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from leafwatch.messages import MessageError, decode, encode
from leafwatch.updates import trust, wire
from leafwatch.updates.orders import Recall
from leafwatch.updates.wire import Stage
from leafwatch_device.updates import probation
from leafwatch_device.updates.download import Download
from leafwatch_device.updates.store import Job, Store
from leafwatch_device.updates.trial import SHADOW_FRAMES, Finding, Frame, Trial

_MOST_TRIALS = 3
_LONGEST_WAIT_SECONDS = 6 * 3600
_LINGER_SECONDS = 90

log = logging.getLogger(__name__)


class Updater:
    """The node's side of a rollout. Call it from one thread; no method waits."""

    def __init__(
        self,
        *,
        folder: Path,
        node: str,
        public_key: str | None,
        model: str,
        publish: Callable[[str, bytes], object],
        allowance: Callable[[], int],
        recent_frames: Callable[[int], Iterable[Frame]],
        retry_seconds: float = 20,
    ) -> None:
        """`publish` takes a topic's kind, and `allowance` gives the bytes left this month."""
        self._node = node
        self._key = trust.read_public_key(public_key) if public_key else None
        self._publish = publish
        self._allowance = allowance
        self._recent_frames = recent_frames
        self._first_wait = self._wait = retry_seconds
        self._due = self._linger_until = 0.0
        self._download: Download | None = None
        self._trial: Trial | None = None
        self._has_new_frame = False
        self._store = Store(folder, model)
        self._store.sweep()
        if probation.was_in_use(self._store):
            self.crashed("the node went down while the model was at work")

    @property
    def model(self) -> str:
        """The name or file of the model to diagnose with now."""
        return self._store.model

    @property
    def busy(self) -> bool:
        """Whether the link should stay up, and `tick` be called every second."""
        return self._trial is not None or time.monotonic() < self._linger_until

    def connected(self) -> None:
        self._hurry()
        self.tick()

    def receive(self, kind: str, payload: bytes) -> None:
        with _surviving():
            if kind == wire.OFFER:
                self._take_offer(decode(payload, wire.Offer))
            elif kind == wire.ASK:
                self._answer(decode(payload, wire.Ask))
            elif self._download:
                self._take_chunk(self._download, kind, payload)
        self.tick()

    def tick(self) -> None:
        job = self._store.state.job
        with _surviving():
            if job and self._trial:
                if finding := self._trial.finding():
                    self._trial = None
                    self._conclude(job, finding)
            elif job and self._has_work(job) and time.monotonic() >= self._due:
                self._due = time.monotonic() + self._wait
                self._wait = min(2 * self._wait, _LONGEST_WAIT_SECONDS)
                self._advance(job)

    def diagnosing(self) -> None:
        """The model is about to be loaded or given a frame."""
        with _surviving():
            probation.diagnosing(self._store)

    def succeeded(self) -> None:
        self._has_new_frame = True
        with _surviving():
            probation.succeeded(self._store)

    def crashed(self, reason: str) -> None:
        """The model would not load, raised, hung, or took its process down."""
        with _surviving():
            if serial := probation.crashed(self._store, reason):
                self._start_over()
                self._report(serial)

    def close(self) -> None:
        """A clean stop counts against neither the model on trial nor the one in use."""
        if self._trial:
            with _surviving():
                self._store.change_job(trials=0)
        self._drop_work()
        self._excuse_active()

    def _take_offer(self, offer: wire.Offer) -> None:
        store = self._store
        try:
            order = trust.verify(offer.signed, self._key, self._node)
            if isinstance(order, Recall):
                if store.progress(order.serial).stage is not Stage.RECALLED:
                    store.end(order.serial, Stage.RECALLED)
                    self._start_over()
            elif store.progress(order.serial).stage is Stage.UNKNOWN:
                trust.check_install(order, store.state.highest_serial)
                job = Job(order=order, wants_shadow=offer.shadow)
                store.change(highest_serial=order.serial, job=job)
                self._start_over()
                store.sweep()
        except trust.UntrustedError as error:
            log.warning("refused an order: %s", error)
            detail = str(error)[: wire.MOST_DETAIL]
            refusal = wire.Progress(serial=offer.serial, stage=Stage.FAILED, detail=detail)
            self._publish(wire.PROGRESS, encode(refusal))
            return
        self._report(order.serial)

    def _answer(self, ask: wire.Ask) -> None:
        stage = self._store.progress(ask.serial).stage
        if stage is Stage.READY and ask.switch:
            self._drop_work()
            self._excuse_active()
            self._store.switch()
        elif stage in (Stage.DOWNLOADING, Stage.WAITING) and not self.busy:
            self._hurry()
        self._report(ask.serial)

    def _take_chunk(self, download: Download, kind: str, chunk: bytes) -> None:
        left = download.left
        if download.add(kind, chunk):
            self._hurry()
        elif download.left < left:
            # On a slow link the rest of the window is still on its way: asking again would
            # pay for it twice.
            self._due = time.monotonic() + self._wait
            self._linger()

    def _has_work(self, job: Job) -> bool:
        owes_shadow = job.wants_shadow and not job.shadow and self._has_new_frame
        return job.stage is not Stage.READY or owes_shadow

    def _advance(self, job: Job) -> None:
        if job.stage is Stage.READY:
            self._start_trial(job)
            return
        if self._download is None:
            self._download = Download(job.order, self._store.parcels, self._store.models[::-1])
        if not self._download.left:
            self._finish_download(job, self._download)
        elif obstacle := self._download.obstacle(self._allowance()):
            self._linger_until = 0
            self._enter(job, Stage.WAITING, obstacle)
        else:
            self._enter(job, Stage.DOWNLOADING)
            self._publish(wire.WANT, encode(self._download.want()))

    def _finish_download(self, job: Job, download: Download) -> None:
        try:
            download.check()
        except trust.UntrustedError as error:
            # A power cut can garble a file, so a damaged part gets a second chance.
            if job.damaged:
                self._fail(job, str(error))
            else:
                self._store.change_job(damaged=1)
                self._hurry()
            return
        if job.trials >= _MOST_TRIALS:
            self._fail(job, f"the node went down during each of {_MOST_TRIALS} tests of the model")
            return
        self._store.change_job(trials=job.trials + 1)
        self._enter(job, Stage.TESTING)
        self._start_trial(job)

    def _start_trial(self, job: Job) -> None:
        self._has_new_frame = False
        frames = self._recent_frames(SHADOW_FRAMES) if job.wants_shadow else ()
        self._trial = Trial(self._store, job.order, frames)

    def _conclude(self, job: Job, finding: Finding) -> None:
        self._linger()
        if finding.problem:
            self._fail(job, finding.problem)
            return
        shadow = finding.shadow if finding.shadow.frames else None
        detail = "no recent frame shows a leaf" if job.wants_shadow and not shadow else ""
        self._store.change_job(stage=Stage.READY, shadow=shadow, detail=detail)
        self._store.sweep()
        self._report(job.order.serial)

    def _enter(self, job: Job, stage: Stage, detail: str = "") -> None:
        if stage is not job.stage:
            self._store.change_job(stage=stage, detail=detail)
            self._report(job.order.serial)

    def _fail(self, job: Job, problem: str) -> None:
        self._drop_work()
        self._store.end(job.order.serial, Stage.FAILED, problem)
        self._report(job.order.serial)

    def _report(self, serial: int) -> None:
        progress = self._store.progress(serial)
        log.info("update %d: %s %s", serial, progress.stage, progress.detail)
        self._publish(wire.PROGRESS, encode(progress))

    def _start_over(self) -> None:
        """The job has changed, or the models from which it takes parts have."""
        self._drop_work()
        self._hurry()

    def _hurry(self) -> None:
        self._due, self._wait = 0, self._first_wait
        job = self._store.state.job
        if job and job.stage in (Stage.DOWNLOADING, Stage.TESTING):
            self._linger()

    def _linger(self) -> None:
        self._linger_until = time.monotonic() + _LINGER_SECONDS

    def _drop_work(self) -> None:
        if self._trial:
            self._trial.stop()
        self._trial = self._download = None
        self._linger_until = 0

    def _excuse_active(self) -> None:
        if probation.was_in_use(self._store):
            with _surviving():
                self._store.change_active(in_use=False)


@contextmanager
def _surviving() -> Iterator[None]:
    """A bad message or a full card holds an update up, and never stops the node."""
    try:
        yield
    except (MessageError, OSError) as error:
        log.warning("update: %s", error)
