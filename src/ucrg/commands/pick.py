"""`ucrg pick`: the points whose answers would help most."""

import os
from pathlib import Path

import numpy as np

from ucrg.core.errors import UcrgError
from ucrg.core.progress import SILENT, Progress
from ucrg.core.record import Record
from ucrg.io.atomic import write_text
from ucrg.io.label_text import label_file_text
from ucrg.io.labels import read_label_file
from ucrg.io.paths import AnyPath, identity
from ucrg.jobs.answered import warn_of_unread
from ucrg.jobs.questions import open_questions
from ucrg.study.study import Study

MOST = 5000
_LAST = 25


class Picked(Record):
    """What `pick` wrote, and how the labelling stands.

    Attributes:
        answers: How many each class has so far.
        change: The share of the map that the `last` answers changed; None if they were the first.
        hint: Whether to go on, in words; empty without a `change`.
        is_listed: Whether the study's `labels` include the file, so that its answers will count.
    """

    file: str
    points: int
    answers: dict[str, int]
    skipped: int
    last: int
    change: float | None
    hint: str
    is_listed: bool


def pick(
    study: AnyPath,
    n: int = 25,
    out: AnyPath | None = None,
    *,
    seed: int = 0,
    progress: Progress = SILENT,
) -> Picked:
    """Write the `n` points whose answers would help most, as a label file with `class` empty.

    No query cloud's labels are read, and no file that holds answers is replaced.

    Args:
        out: A .csv file. By default it is the next round in the study's folder of labels.
        seed: Another gives other points that are as good.
    """
    if not 1 <= n <= MOST:
        raise UcrgError(f"the number of points is {n}, expected 1 to {MOST:,}.")
    opened = Study.open(study)
    path = Path(out) if out else _next_round(opened)
    _refuse_replacing(path, opened)
    with open_questions(study, progress) as questions:
        answers, sample, classes = questions.answers, questions.sample, opened.legend.names
        warn_of_unread(opened, progress)
        for note in answers.notes:
            progress.warn(note)
        progress.begin("Picking")
        if not len(chosen := questions.pick(n, seed=seed)):
            raise opened.fault("every point of its sample has been answered or skipped.")
        files = answers.file[answers.labelled]
        last = int(np.count_nonzero(files == files[-1:].max(initial=0)))
        last = last if last < len(files) else min(_LAST, len(files) // 2)  # All are in one file.
        change = questions.change(last)
        hint = questions.stop_hint(last, change)
    _refuse_replacing(path, opened)  # Someone may have saved answers there since.
    names = np.array(questions.names, object)[sample.cloud[chosen]]
    write_text(path, label_file_text(names, sample.position[chosen], [""] * len(chosen)))
    counts = np.bincount(answers.classes[answers.labelled], minlength=len(classes))
    return Picked(
        file=str(path),
        points=len(chosen),
        answers=dict(zip(classes, counts.tolist(), strict=True)),
        skipped=len(answers) - len(files),
        last=last,
        change=change,
        hint=hint,
        is_listed=identity(path) in map(identity, opened.label_files()),
    )


def _next_round(study: Study) -> Path:
    folders = [p for name in study.file.clouds.labels if (p := study.path.parent / name).is_dir()]
    if not folders:
        raise study.fault(
            'it lists no folder for labels. Add labels = ["labels"] under [clouds] and make that '
            "folder, or name a file with -o."
        )
    rounds = (folders[0] / f"round-{number}.csv" for number in range(1, 100_000))
    return next(path for path in rounds if not path.exists())


def _refuse_replacing(path: Path, study: Study) -> None:
    """Only a list of questions that nobody has touched may be replaced."""
    if path.suffix.lower() != ".csv":
        raise UcrgError(f"{path}: expected a name that ends in .csv. Choose another -o.")
    if not os.path.lexists(path) or (path.is_file() and not path.stat().st_size):
        return
    try:
        file = read_label_file(path, study.legend)
        is_untouched = not (file.answered.any() or file.columns) and bool((file.cloud != "").all())
    except UcrgError:
        is_untouched = False
    if not is_untouched:
        raise UcrgError(f"{path}: it exists, and holds answers or other work. Choose another -o.")
