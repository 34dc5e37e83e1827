"""Knowing finished work again, so that a job which is run twice does only what is left."""

import hashlib
import json
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from ucrg.evaluate.summary import CloudResult, Outcome
from ucrg.io.atomic import write_text


class Ledger:
    """Which outputs in a folder are finished, and from what.

    A job notes each cloud in a hidden folder as it goes. At the end, `summary` takes over.
    """

    def __init__(self, summary: Path) -> None:
        self._summary, self._notes = summary, summary.with_name(f".ucrg-{summary.stem}")
        self.scratch = self._notes / "scratch"

    def finished(self, wanted: Mapping[Path, tuple[str, Path]]) -> dict[Path, CloudResult]:
        """Of the clouds with these inputs' digests and outputs, those that need no more work."""
        earlier = {}
        for path in (self._summary, *self._notes.glob("*.json")):
            with suppress(OSError, ValueError, KeyError, TypeError):  # Then the work is redone.
                for entry in json.loads(path.read_bytes())["clouds"]:
                    earlier[entry["fingerprint"]] = CloudResult.model_validate(entry)
        return {
            cloud: result.updated(kept=True, cloud=str(cloud), output=str(output))
            for cloud, (inputs, output) in wanted.items()
            if (result := earlier.get(digest(inputs, stamp([output]))))
        }

    def note(self, result: CloudResult, inputs: str) -> CloudResult:
        result = result.updated(fingerprint=digest(inputs, stamp([Path(result.output)])))
        text = Outcome(clouds=[result]).model_dump_json()
        write_text(self._notes / f"{result.fingerprint}.json", text, durable=False)
        return result

    def close(self, outcome: Outcome) -> None:
        write_text(self._summary, outcome.model_dump_json(indent=1) + "\n")
        shutil.rmtree(self._notes, ignore_errors=True)

    def clear_scratch(self) -> None:
        shutil.rmtree(self.scratch, ignore_errors=True)
        with suppress(OSError):
            self._notes.rmdir()


def stamp(paths: Iterable[Path]) -> list[object]:
    """What changes when a file does. The change time catches a copy that kept the modified time."""
    found = [(path.name, path.stat()) for path in paths if path.exists()]
    return [(name, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in found]


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]
