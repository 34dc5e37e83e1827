"""Which files in an output folder ucrg wrote, and from what inputs.

Each has a receipt in the hidden folder `.ucrg`. A file without one, or that no longer matches its
own, is the user's. A job that is run again goes by the receipts to do only what is left.
"""

import hashlib
import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ucrg.core.errors import UcrgError, listing
from ucrg.core.record import Record
from ucrg.evaluate.summary import CloudResult
from ucrg.io.atomic import write_text

HIDDEN = ".ucrg"


class _Receipt(Record):
    name: str
    checksums: tuple[str, ...]
    """The file's; and while it is being replaced, that of the one before it too."""
    stamp: str = ""
    """While this holds, the file need not be read to know that it is unchanged."""
    inputs: str = ""
    result: str = ""


@dataclass(frozen=True)
class Ledger:
    """The receipts of the folder `root`. With `overwrite`, the user's files may be replaced."""

    root: Path
    overwrite: bool = False

    def refuse_users_files(self, paths: Iterable[Path]) -> None:
        """Stop if writing `paths` would replace anything but ucrg's own, unedited files."""
        paths = [path for path in paths if os.path.lexists(path)]
        if folders := [path for path in paths if path.is_dir()]:
            raise UcrgError(f"{folders[0]}: it is a folder, expected a file. Choose another -o.")
        if self.overwrite:
            return
        if taken := [p for p in paths if not _is_empty(p) and not self._matching_receipt(p)]:
            found = (
                f"{path} ({'edited since' if self._receipt(path) else 'not written by ucrg'})"
                for path in taken
            )
            raise UcrgError(
                f"this job would replace {listing(found, 6)}. Choose another place with -o, or "
                "pass --overwrite to replace such files."
            )

    def publish(
        self, draft: Path, path: Path, inputs: str = "", result: CloudResult | None = None
    ) -> None:
        """Move the finished file `draft` to `path`. A kill at any moment leaves a valid receipt."""
        self.refuse_users_files([path])  # The user may have saved one since the job began.
        name, new, old = self._name(path), checksum(draft), self._receipt(path)
        self._save(path, _Receipt(name=name, checksums=(new, *(old.checksums if old else ()))))
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.replace(path)
        done = {"inputs": inputs, "result": result.to_json()} if result else {}
        self._save(path, _Receipt(name=name, checksums=[new], stamp=digest(stamp([path])), **done))

    def finished(self, path: Path, inputs: str) -> CloudResult | None:
        """The result of the work that made `path`, if that had the same digest of `inputs`."""
        receipt = self._matching_receipt(path)
        if receipt is None or receipt.inputs != inputs:
            return None
        return CloudResult.model_validate(json.loads(receipt.result))

    def is_own(self, path: Path) -> bool:
        """Whether it is as ucrg wrote it."""
        return self._matching_receipt(path) is not None

    def files(self) -> list[Path]:
        """All that ucrg wrote to this folder for the user to see, and that is still there."""
        receipts = filter(None, map(_read, (self.root / HIDDEN).glob("*.receipt")))
        paths = (self.root / r.name for r in receipts if not r.name.startswith(HIDDEN))
        return sorted(path for path in paths if path.is_file())

    def _matching_receipt(self, path: Path) -> _Receipt | None:
        receipt = self._receipt(path)
        if receipt is None or not path.is_file():
            return None
        unchanged = receipt.stamp == digest(stamp([path])) or checksum(path) in receipt.checksums
        return receipt if unchanged else None

    def _receipt(self, path: Path) -> _Receipt | None:
        return _read(self._receipt_path(path))

    def _save(self, path: Path, receipt: _Receipt) -> None:
        write_text(self._receipt_path(path), receipt.to_json(), durable=False)

    def _receipt_path(self, path: Path) -> Path:
        return self.root / HIDDEN / f"{digest(self._name(path))}.receipt"

    def _name(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()


def _read(receipt: Path) -> _Receipt | None:
    try:
        return _Receipt.model_validate(json.loads(receipt.read_bytes()))
    except (OSError, ValueError):
        return None


def _is_empty(path: Path) -> bool:
    """As `mktemp` leaves a file for a program to fill."""
    return path.is_file() and path.stat().st_size == 0


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def stamp(paths: Iterable[Path]) -> list[object]:
    """What changes when a file does. The change time catches a copy that kept the modified time."""
    found = [(path.name, path.stat()) for path in paths if path.exists()]
    return [(name, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in found]


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]
