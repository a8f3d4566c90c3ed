"""The fleet's keys and broker files in the server's data folder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from leafwatch.errors import LeafwatchError
from leafwatch.files import write_atomically


class Address(Struct, frozen=True, kw_only=True):
    """The broker as nodes reach it."""

    version: Literal[1] = 1
    host: str
    port: int
    tls: bool = True
    local_port: int | None = None
    """The collector's own listener; None for a broker that Leafwatch did not configure."""


@dataclass(frozen=True)
class FleetFolder:
    data: Path

    @property
    def root(self) -> Path:
        return self.data.absolute() / "fleet"

    @property
    def authority(self) -> Path:
        return self.root / "ca.crt"

    @property
    def authority_key(self) -> Path:
        return self.root / "ca.key"

    @property
    def certificate(self) -> Path:
        return self.root / "broker.crt"

    @property
    def certificate_key(self) -> Path:
        return self.root / "broker.key"

    @property
    def signing_key(self) -> Path:
        return self.root / "signing.key"

    @property
    def public_key(self) -> Path:
        return self.root / "signing.pub"

    @property
    def passwords(self) -> Path:
        return self.root / "passwords"

    @property
    def acl(self) -> Path:
        return self.root / "acl"

    @property
    def mosquitto(self) -> Path:
        """The configuration, beside which the broker keeps its queues."""
        return self.data.absolute() / "broker" / "mosquitto.conf"

    @property
    def address_file(self) -> Path:
        return self.root / "address.json"

    def address(self) -> Address:
        try:
            return msgspec.json.decode(self.address_file.read_bytes(), type=Address)
        except FileNotFoundError:
            raise LeafwatchError(
                f"{self.address_file} is missing: run `leafwatch server init --data {self.data}`"
            ) from None
        except msgspec.DecodeError as error:
            raise LeafwatchError(f"{self.address_file} is damaged: {error}") from error

    def save_address(self, address: Address) -> None:
        write_atomically(self.address_file, msgspec.json.encode(address))
