"""Writing the full result in the background, while the page shows how far it is."""

from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock, Thread

from ucrg.app.faults import described
from ucrg.core.progress import Progress


@dataclass
class WritingState:
    running: bool = False
    task: str = ""
    done: int = 0
    total: int | None = None
    message: str = ""
    failed: bool = False
    warnings: list[str] = field(default_factory=list)


class Writing(Progress):
    """`ucrg run` on a study, one at a time."""

    def __init__(self, study: Path, out: Path) -> None:
        self.out, self.state = out, WritingState()
        self._study, self._lock = study, Lock()
        self._thread: Thread | None = None
        self._closed = False

    def start(self) -> None:
        with self._lock:
            if not self.state.running:
                self.state = WritingState(running=True, task="Starting")
                self._thread = Thread(target=self._run, daemon=True)
                self._thread.start()

    def close(self) -> None:
        """Stop the job at its next step. Finished clouds are kept."""
        self._closed = True
        if self._thread:
            self._thread.join()

    def begin(self, task: str, total: int | None = None) -> None:
        self.state.task, self.state.done, self.state.total = task, 0, total
        self.advance(0)

    def advance(self, done: int) -> None:
        if self._closed:
            raise KeyboardInterrupt
        with self._lock:
            self.state.done += done

    def warn(self, message: str) -> None:
        self.state.warnings.append(message)

    def _run(self) -> None:
        from ucrg.commands.run import run

        try:
            run(self._study, self.out, progress=self)
            self.state.message = f"Wrote the labelled clouds and report.html to {self.out}."
        except KeyboardInterrupt:
            pass
        except Exception as error:
            self.state.message, self.state.failed = described(error), True
        self.state.running = False
