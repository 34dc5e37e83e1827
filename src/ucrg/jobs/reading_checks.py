"""Answered check files, verified row by row against a map of their clouds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ucrg.core.arrays import NO_CLASS, Array
from ucrg.core.errors import UcrgError, listing
from ucrg.core.progress import Progress
from ucrg.evaluate.assessment import CheckCounts
from ucrg.evaluate.estimation import Checks
from ucrg.io.check_codes import CHECK_COLUMN, CheckCode
from ucrg.io.labels import LabelFile, read_label_file
from ucrg.jobs.finished_map import FinishedMap, at_rows, numbered

_SLACK = 0.006  # Of a coordinate that was saved with two decimals, and converted between formats.
_MOST_UNCHECKED, _MOST_LINES = 0.1, 8


@dataclass(frozen=True)
class _Row:
    file: LabelFile
    index: int
    code: CheckCode

    @property
    def place(self) -> str:
        return self.file.place(self.file.lines[self.index])

    @property
    def answer(self) -> int | None:
        """A class index, `NO_CLASS` for a skip, or None."""
        own = int(self.file.classes[self.index])
        return own if own != NO_CLASS or self.file.skipped[self.index] else None

    @property
    def point(self) -> tuple[int, int]:
        return self.code.cloud, self.code.row


@dataclass(frozen=True, eq=False)
class AnsweredChecks:
    """The n `checks` in the order of their (n, 2) `points`, each a cloud and a row.

    Attributes:
        predicted: (n,) the map's class indices.
    """

    checks: Checks
    points: Array
    predicted: Array
    counts: CheckCounts


def read_checks(made: FinishedMap, paths: Sequence[Path], progress: Progress) -> AnsweredChecks:
    """A check that has become a training label counts like a skip: in no figure."""
    rows = [row for path in paths for row in _rows(read_label_file(path, made.legend))]
    _require_one_design(made, rows)
    predicted = _classes_at(made, rows, progress)
    answered, files = _answered_once(rows), listing(paths, 3)
    if not answered:
        raise UcrgError(
            f"{files}: no check is answered yet. Fill in the column 'class', or run: "
            f"ucrg label STUDY --points {paths[0]}"
        )
    sizes = np.zeros(2 + max(row.code.stratum for row in answered), np.int64)
    strata = np.array([row.code.stratum for row in answered])
    sizes[strata] = [row.code.size for row in answered]
    sizes[-1] = (total := rows[0].code.total) - sizes.sum()  # The strata without an answer.
    given = np.array([row.answer for row in answered], np.uint8)
    trained = np.array([row.code.row in made.training_rows[row.code.cloud] for row in answered])
    checks = Checks(strata, sizes, np.where(trained, np.uint8(NO_CLASS), given), len(made.legend))
    skipped = (given == NO_CLASS) & ~trained
    counts = CheckCounts(
        answered=np.count_nonzero(checks.truth != NO_CLASS),
        skipped=skipped.sum(),
        training_labels=trained.sum(),
        unanswered=len({row.point for row in rows}) - len(answered),
        passed_over=_passed_over(rows, {row.point for row in answered}),
        points=total,
        skipped_share=100 * checks.weights[skipped].sum(),
        unchecked_share=100 * sizes[-1] / total,
    )
    _require_enough(counts, made, files)
    points = [row.point for row in answered]
    classes = np.array([predicted[point] for point in points], np.uint8)
    return AnsweredChecks(checks, np.array(points), classes, counts)


def _rows(file: LabelFile) -> list[_Row]:
    if CHECK_COLUMN not in file.columns:
        raise UcrgError(
            f"{file.path}: found no row with a code in a column '{CHECK_COLUMN}'. Only a random "
            "sample can measure the map: use a file that `ucrg sample` wrote, with all its columns."
        )
    codes = [CheckCode.parse(cell) for cell in file.columns[CHECK_COLUMN]]
    _refuse(
        [file.place(line) for line, code in zip(file.lines, codes, strict=True) if not code],
        f"it is not from the sample: its '{CHECK_COLUMN}' is no code that `ucrg sample` wrote",
        "Take out rows that were added, and restore codes that were changed.",
    )
    if not codes:
        raise UcrgError(f"{file.path}: it has no rows. Use a file that `ucrg sample` wrote.")
    return [_Row(file, index, code) for index, code in enumerate(codes) if code]


def _refuse(places: Sequence[str], problem: str, remedy: str) -> None:
    if places:
        others = (place.removeprefix(places[0].rpartition(", ")[0] + ", ") for place in places[1:])
        more = f" Likewise {listing(others, _MOST_LINES)}." if places[1:] else ""
        raise UcrgError(f"{places[0]}: {problem}.{more} {remedy}")


def _require_one_design(made: FinishedMap, rows: Sequence[_Row]) -> None:
    survey = made.survey
    _refuse(
        [row.place for row in rows if row.code.survey != survey],
        f"it was drawn from other clouds than those of {made.root} "
        f"({listing((cloud.name for cloud in made.clouds), 4)})",
        "Checks hold only for a map of the very same clouds. Draw a sample of this one.",
    )
    designs, uses = np.unique([row.code.design for row in rows], return_counts=True)
    _refuse(
        [row.place for row in rows if row.code.design != designs[uses.argmax()]],
        "it is not from the sample: it was drawn from another map than the other rows",
        "The strata of two maps differ, so assess with each sample alone.",
    )


def _classes_at(
    made: FinishedMap, rows: Sequence[_Row], progress: Progress
) -> dict[tuple[int, int], int]:
    """The map's class at each row's point, once it is sure that the row shows that point."""
    found = dict(_read_points(made, np.unique([row.point for row in rows], axis=0), progress))
    slack = {file: file.rounding + _SLACK for file in {row.file for row in rows}}

    def is_moved(row: _Row) -> bool:
        named = made.lookup.called(row.file.cloud[row.index]) or [row.code.cloud]
        offset = np.abs(row.file.position[row.index] - found[row.point][0])
        return row.code.cloud not in named or not (offset <= slack[row.file]).all()

    if moved := [*filter(is_moved, rows)]:
        position = ", ".join(f"{value:.3f}" for value in found[moved[0].point][0])
        _refuse(
            [row.place for row in moved],
            f"it is not from the sample: its code is that of the point at {position} in "
            f"{made.clouds[moved[0].code.cloud].name}",
            "Restore the row, and sort only whole rows. If a cloud was changed, sample again.",
        )
    return {point: label for point, (_, label) in found.items()}


def _read_points(
    made: FinishedMap, points: Array, progress: Progress
) -> Iterator[tuple[tuple[int, int], tuple[Array, int]]]:
    clouds = np.unique(points[:, 0]).tolist()
    progress.begin("Reading the map", sum(made.clouds[index].result.points for index in clouds))
    for index in clouds:
        scan, rows = made.scan(made.clouds[index]), points[points[:, 0] == index, 1]
        for first, chunk in numbered(scan):
            own = at_rows(rows, first, len(chunk))
            values = zip(chunk.at(own, scan.axes), made.classes(scan, chunk)[own], strict=True)
            yield from zip(((index, first + row) for row in own.tolist()), values, strict=True)
            progress.advance(len(chunk))


def _answered_once(rows: Sequence[_Row]) -> list[_Row]:
    """In the order of their points, so that the order of the file changes nothing."""
    first: dict[tuple[int, int], _Row] = {}
    for row in (row for row in rows if row.answer is not None):
        if (earlier := first.setdefault(row.point, row)).answer != row.answer:
            raise UcrgError(
                f"{row.place}: it is the same point as {earlier.place}, with another answer. "
                "Keep the one that is right."
            )
    return [first[point] for point in sorted(first)]


def _passed_over(rows: Sequence[_Row], answered: set[tuple[int, int]]) -> int:
    """The checks without an answer, deleted or not, that were drawn before an answered one."""
    turns: dict[int, set[int]] = {}
    for row in (row for row in rows if row.point in answered):
        turns.setdefault(row.code.draw, set()).add(row.code.turn)
    return sum(max(own) + 1 - len(own) for own in turns.values())


def _require_enough(counts: CheckCounts, made: FinishedMap, files: str) -> None:
    if counts.training_labels > counts.answered:
        raise UcrgError(
            f"{files}: {counts.training_labels:,} of its checks are training labels of the map in "
            f"{made.root}, which is then right at each by construction. Draw a new sample of it."
        )
    if not counts.answered:
        raise UcrgError(f"{files}: every answer is a skip. Give some checks a class.")
    if counts.unchecked_share > 100 * _MOST_UNCHECKED:
        raise UcrgError(
            f"{files}: its {counts.answered + counts.skipped:,} answers are too few: they say "
            f"nothing of {counts.unchecked_share:.0f}% of the map. Answer more, in the order in "
            "which they were drawn."
        )
