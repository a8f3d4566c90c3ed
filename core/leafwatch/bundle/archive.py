"""A bundle in memory and on disk: a zip of `manifest.json` and `parts/<sha256>`."""

import hashlib
import io
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from leafwatch.bundle.manifest import Manifest, Part, decode_manifest
from leafwatch.errors import BundleError
from leafwatch.files import write_atomically

SUFFIX = ".leafwatch"
MAX_MANIFEST_BYTES = 2**20
_BUILT_IN = Path(__file__).parent.with_name("models")


class Bundle:
    """A manifest, exactly as written, and parts that have been checked against it."""

    def __init__(self, raw_manifest: bytes, parts: Mapping[str, bytes]) -> None:
        """`parts` are by role, such as "network"; only the example features may be absent."""
        self.raw_manifest = raw_manifest
        self.manifest = decode_manifest(raw_manifest)
        self.parts = dict(parts)
        for role in self.manifest.node_parts:
            self.part(role)
        for role, content in parts.items():
            if _describe(content) != self.manifest.parts.get(role):
                raise BundleError(
                    f"the bundle's part {role!r} is damaged: it does not match its hash"
                )

    @classmethod
    def pack(cls, manifest: Manifest, parts: Mapping[str, bytes]) -> "Bundle":
        """A new bundle; the manifest's list of parts is filled in."""
        listed = {role: _describe(content) for role, content in parts.items()}
        return cls(msgspec.json.encode(msgspec.structs.replace(manifest, parts=listed)), parts)

    def changed(self, parts: Mapping[str, bytes | None] = {}, **fields: Any) -> "Bundle":
        """A copy with other manifest fields, and with parts replaced, added or (None) removed."""
        kept = {role: part for role, part in {**self.parts, **parts}.items() if part is not None}
        return Bundle.pack(msgspec.structs.replace(self.manifest, **fields), kept)

    @property
    def id(self) -> str:
        """A short name for this exact model: the manifest's hash covers every part."""
        return hashlib.sha256(self.raw_manifest).hexdigest()[:12]

    def part(self, role: str) -> bytes:
        if role not in self.parts:
            raise BundleError(f"the bundle lacks its part {role!r}")
        return self.parts[role]

    @classmethod
    def read(cls, source: Path | bytes) -> "Bundle":
        """From a file or its bytes."""
        name = "the file" if isinstance(source, bytes) else source
        try:
            with zipfile.ZipFile(
                io.BytesIO(source) if isinstance(source, bytes) else source
            ) as archive:

                def member(name: str, limit: int) -> bytes:
                    with archive.open(name) as file:
                        return file.read(limit + 1)

                raw = member("manifest.json", MAX_MANIFEST_BYTES)
                present = set(archive.namelist())
                parts = {
                    role: member(f"parts/{part.sha256}", part.size)
                    for role, part in decode_manifest(raw).parts.items()
                    if f"parts/{part.sha256}" in present
                }
            return cls(raw, parts)
        except (
            zipfile.BadZipFile,
            zlib.error,
            KeyError,
            EOFError,
            RuntimeError,
            ValueError,
        ) as error:
            raise BundleError(
                f"{name} is not a whole Leafwatch bundle ({error}); "
                "`leafwatch convert` makes one from other kinds of model"
            ) from error
        except BundleError as error:
            raise BundleError(f"{name}: {error}") from error

    def to_bytes(self) -> bytes:
        """The bundle's file; the same bundle always gives the same bytes."""
        members = {
            f"parts/{self.manifest.parts[role].sha256}": part for role, part in self.parts.items()
        }
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            for name, content in {"manifest.json": self.raw_manifest, **members}.items():
                archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
        return buffer.getvalue()

    def write(self, path: Path) -> None:
        write_atomically(path, self.to_bytes())


def _describe(content: bytes) -> Part:
    return Part(hashlib.sha256(content).hexdigest(), len(content))


def built_in_names() -> list[str]:
    return sorted(path.stem for path in _BUILT_IN.glob(f"*{SUFFIX}"))


def find_bundle(name: str | Path) -> Bundle:
    """A built-in bundle by its name in any letter case, or else a bundle file."""
    if isinstance(name, str) and name.lower() in built_in_names():
        return Bundle.read(_BUILT_IN / f"{name.lower()}{SUFFIX}")
    if not Path(name).is_file():
        raise BundleError(
            f"there is no model {str(name)!r}: "
            f"give a bundle file or one of {', '.join(built_in_names())}"
        )
    return Bundle.read(Path(name))
