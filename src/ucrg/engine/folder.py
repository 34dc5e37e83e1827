"""The output folder: one job writes to it at a time, and none replaces a file of the user's."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from ucrg.core.errors import UcrgError
from ucrg.engine.ledger import HIDDEN, Ledger, digest
from ucrg.io.atomic import write_text
from ucrg.io.paths import identity, refuse_replacing_inputs


@dataclass(frozen=True)
class OutputFolder:
    """Files are drafted in `scratch`, which is emptied when the job ends, and then published."""

    ledger: Ledger
    scratch: Path

    @property
    def root(self) -> Path:
        return self.ledger.root

    def draft(self, path: Path) -> Path:
        """Where to write what is to become `path`. It has the same name, and so the same format."""
        return self.scratch / digest(str(path)) / path.name

    @contextmanager
    def writing(self, path: Path) -> Iterator[Path]:
        """Write to the path that this yields. If the block succeeds, that file becomes `path`."""
        yield self.draft(path)
        self.ledger.publish(self.draft(path), path)

    def write_text(self, path: Path, text: str) -> None:
        with self.writing(path) as draft:
            write_text(draft, text)

    def older_files(self, current: Iterable[Path]) -> list[str]:
        """What earlier jobs left here, beside the `current` job's inputs and outputs."""
        own = {*map(identity, current)}
        older = (path for path in self.ledger.files() if identity(path) not in own)
        return [path.relative_to(self.root).as_posix() for path in older]


@contextmanager
def output_folder(
    root: Path, outputs: Iterable[Path], inputs: Iterable[Path], overwrite: bool, only: str = ""
) -> Iterator[OutputFolder]:
    """Hold `root`, or `only` one name in it, once it is sure that `outputs` may be written."""
    outputs, hidden = list(outputs), root / HIDDEN
    refuse_replacing_inputs(outputs, inputs)
    job = digest(only)[:8]
    folder = OutputFolder(Ledger(root, overwrite), hidden / f"{job}.scratch")
    with _made(hidden), _locked(hidden / f"{job}.lock", root / only):
        try:
            shutil.rmtree(folder.scratch, ignore_errors=True)  # A killed job's.
            folder.ledger.refuse_users_files(outputs)
            yield folder
        finally:
            shutil.rmtree(folder.scratch, ignore_errors=True)


def output_file(
    path: Path, inputs: Iterable[Path], overwrite: bool, beside: Iterable[Path] = ()
) -> AbstractContextManager[OutputFolder]:
    """For a job that writes one file, and perhaps some `beside` it. Others may share the folder."""
    return output_folder(path.parent, [path, *beside], inputs, overwrite, path.name)


@contextmanager
def _made(hidden: Path) -> Iterator[None]:
    """Make the `hidden` folder and its parents, and afterwards remove those that stayed empty."""
    new = [hidden, *(parent for parent in hidden.parents if not parent.exists())]
    try:
        hidden.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UcrgError(
            f"{hidden.parent}: it cannot be written to ({error.strerror}). Choose another -o."
        ) from None
    try:
        yield
    finally:
        with suppress(OSError):
            for folder in new:
                folder.rmdir()


@contextmanager
def _locked(path: Path, output: Path) -> Iterator[None]:
    """The operating system holds the lock, and frees it when the process ends in any way."""
    try:
        held = FileLock(path).acquire(timeout=0)
    except Timeout:
        raise UcrgError(
            f"{output}: another ucrg job is writing there. Wait for it, or choose another -o."
        ) from None
    with held:
        try:
            yield
        finally:
            with suppress(OSError):
                path.unlink()
