"""Gather an order's parcels chunk by chunk. A file's length is the only record of progress."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from leafwatch.bundle import built_in_names, find_bundle
from leafwatch.errors import BundleError
from leafwatch.updates import trust, wire
from leafwatch.updates.orders import Install, Parcel, contents, lacking

_SPARE_DISK_BYTES = 32 * 2**20


def held_contents(order: Install, models: Iterable[str]) -> Iterator[tuple[str, bytes]]:
    """Whatever the order lists that is already in these models or in a built-in one."""
    wanted = {parcel.sha256 for parcel in order.parcels}
    for model in dict.fromkeys([*models, *built_in_names()]):
        with suppress(BundleError, OSError):  # a damaged bundle's parts are downloaded again
            for digest, content in contents(find_bundle(model)).items():
                if digest in wanted:
                    wanted.remove(digest)
                    yield digest, content


class Download:
    def __init__(self, order: Install, folder: Path, models: Iterable[str]) -> None:
        self._order = order
        self._folder = folder
        self._parcels = lacking(order.parcels, (d for d, _ in held_contents(order, models)))
        self._window_end = 0
        folder.mkdir(parents=True, exist_ok=True)

    @property
    def left(self) -> int:
        """Bytes still to come."""
        return sum(max(0, parcel.packed_size - self._have(parcel)) for parcel in self._parcels)

    def obstacle(self, allowance: int) -> str:
        """Why the download must wait, if it must."""
        if self.left > allowance:
            return (
                f"it needs {self.left / 1000:,.0f} KB, and the month's data cap leaves "
                f"{max(allowance, 0) / 1000:,.0f} KB"
            )
        needed = self.left + sum(parcel.size for parcel in self._order.parcels) + _SPARE_DISK_BYTES
        if needed > shutil.disk_usage(self._folder).free:
            return f"it needs {needed / 1e6:,.0f} MB free on the card"
        return ""

    def want(self) -> wire.Want:
        """The request for the next window."""
        parcel = self._current()
        assert parcel
        offset = self._have(parcel)
        self._window_end = min(offset + wire.WINDOW_BYTES, parcel.packed_size)
        return wire.Want(
            serial=self._order.serial, parcel=parcel.packed_sha256, offset=offset, left=self.left
        )

    def add(self, kind: str, chunk: bytes) -> bool:
        """Keep the chunk if it is exactly the next one, and say whether it ended a window."""
        parcel = self._current()
        if parcel is None:
            return False
        offset = self._have(parcel)
        expected = (
            wire.chunk_kind(parcel, offset),
            min(wire.CHUNK_BYTES, parcel.packed_size - offset),
        )
        if (kind, len(chunk)) != expected:
            return False
        with self._path(parcel).open("ab") as file:
            file.write(chunk)
        return offset + len(chunk) >= min(self._window_end, parcel.packed_size)

    def check(self) -> None:
        """Delete each parcel that is not the signed one, and then raise `UntrustedError`."""
        damage = None
        for parcel in self._parcels:
            try:
                trust.check_packed(parcel, self._path(parcel).read_bytes())
            except trust.UntrustedError as error:
                self._path(parcel).unlink()
                damage = error
        if damage:
            raise damage

    def _current(self) -> Parcel | None:
        return next((p for p in self._parcels if self._have(p) < p.packed_size), None)

    def _path(self, parcel: Parcel) -> Path:
        return self._folder / parcel.packed_sha256

    def _have(self, parcel: Parcel) -> int:
        path = self._path(parcel)
        return path.stat().st_size if path.exists() else 0
