"""What a job did: the contents of summary.json."""

from typing import Any, Self

from pydantic import Field, InstanceOf

from ucrg._version import __version__
from ucrg.core.alignment import AlignedCloud
from ucrg.core.errors import UcrgError
from ucrg.core.preview import Preview
from ucrg.core.reading import Reading
from ucrg.core.record import Record
from ucrg.evaluate.evaluation import Evaluation
from ucrg.fusion.explanation import Explanation

UNFAMILIAR = 0.25
"""A cloud is called unlike the calibration when this share of its points is."""


class CloudResult(AlignedCloud):
    output: str
    fingerprint: str = ""
    """Of all that the output depends on: while it holds, the work is kept."""
    kept: bool = False
    class_points: dict[str, int] = {}
    no_prediction: int = 0
    noise: int = 0
    """Points that the file withholds or classes as noise."""
    labels: int = 0
    """Points that have the class which the user gave them. They are not scored."""
    buffer: int = 0
    """Points that another cloud holds too, and that are scored there."""
    lacks_height_field: bool = False
    lacks_fields: tuple[str, ...] = ()
    """Those that the model reads, such as intensity, and that are absent or zero here."""
    unfamiliar: float | None = None
    """For `auto`: the share of points whose surroundings are unlike any that it learnt from."""
    scores: Evaluation | None = None
    not_scored: str | None = None
    preview: InstanceOf[Preview] | None = Field(None, exclude=True, repr=False)

    @property
    def is_unfamiliar(self) -> bool:
        return (self.unfamiliar or 0) >= UNFAMILIAR


class Outcome(Record):
    """Each cloud of a job: done, or failed with a message."""

    ucrg_version: str = __version__
    clouds: tuple[CloudResult, ...] = ()
    failures: dict[str, str] = {}
    passed_over: tuple[str, ...] = ()
    """Scans that a listed folder holds, and that were not taken as clouds."""
    older_files: tuple[str, ...] = ()
    """Files of earlier jobs that are still in the output folder."""

    def unless_failed(self) -> Self:
        if self.failures:
            raise CloudsFailedError(self)
        return self


class LabelsUsed(Record):
    """What a study's label files held, after later answers replaced earlier ones."""

    files: tuple[str, ...]
    class_points: dict[str, int]
    skipped: int
    replaced: tuple[str, ...]
    doubted: tuple[str, ...] = ()
    """Answers that the others make very unlikely, the least likely first."""


class Summary(Outcome):
    settings: dict[str, Any]
    """The study with every default filled in, and the options that the job ran with."""
    readings: dict[str, Reading]
    model: Explanation
    calibration: tuple[AlignedCloud, ...] = ()
    labels: LabelsUsed | None = None
    scores: Evaluation | None = None
    """Pooled over the clouds that were scored."""


class CloudsFailedError(UcrgError):
    """Some clouds of a job failed. The others were finished, and `outcome` describes both."""

    def __init__(self, outcome: Outcome) -> None:
        total = len(outcome.failures) + len(outcome.clouds)
        lines = "\n".join(outcome.failures.values())
        super().__init__(f"{len(outcome.failures)} of {total} clouds failed:\n{lines}")
        self.outcome = outcome
