"""`ucrg sample`: random points of a finished map, for a person to check."""

from contextlib import suppress
from pathlib import Path

from ucrg.core.errors import UcrgError
from ucrg.core.legend import Legend
from ucrg.core.progress import SILENT, Progress
from ucrg.engine.folder import output_file
from ucrg.io.atomic import write_text
from ucrg.io.check_codes import CHECK_COLUMN
from ucrg.io.labels import read_label_file
from ucrg.io.paths import AnyPath
from ucrg.jobs.drawing_checks import check_file_text, draw_checks
from ucrg.jobs.finished_map import FinishedMap

_MOST_CHECKS = 1_000_000


def sample(
    folder: AnyPath, n: int, out: AnyPath, *, seed: int = 0, progress: Progress = SILENT
) -> Path:
    """Draw `n` check points from the map that `run` or `apply` wrote to `folder`.

    They are written to the CSV file `out`, which is returned. It shows nothing of the map's
    answers. Answer its rows from the top, as far as time allows, and pass it to `assess`.

    Args:
        seed: Another seed gives another sample. `assess` can pool the samples of one map.
    """
    if not 1 <= n <= _MOST_CHECKS:
        raise UcrgError(f"n is {n}, expected 1 to {_MOST_CHECKS:,} checks. 300 is a good start.")
    if seed < 0:
        raise UcrgError(f"the seed is {seed}, expected 0 or more.")
    made, path = FinishedMap.open(folder), Path(out)
    if path.suffix.lower() != ".csv":
        raise UcrgError(f"{path}: a check file is CSV. Choose a name that ends in .csv.")
    # It gets no receipt: once people answer in it, it is theirs.
    with output_file(path, made.files(), overwrite=True) as held:
        _refuse_replacing_work(path, made.legend)
        drawn = draw_checks(made, n, seed, held.scratch, progress)
        _refuse_replacing_work(path, made.legend)
        write_text(path, check_file_text(made, drawn))
    made.warn_of_failures(progress)
    if len(drawn.points) < n:
        progress.warn(f"the map has only {len(drawn.points):,} points to check, so all are listed.")
    elif n < len(drawn.sizes):
        progress.warn(f"{n} checks cannot cover the map's {len(drawn.sizes)} strata. Draw more.")
    return path


def _refuse_replacing_work(path: Path, legend: Legend) -> None:
    """Only a check file in which nothing has been filled in may go."""
    if not path.exists() or not path.stat().st_size:
        return
    found = "it exists, and may hold answers"
    with suppress(UcrgError):
        file = read_label_file(path, legend)
        if file.answered.any():
            found = f"it holds {file.answered.sum():,} answer(s)"
        elif [*file.columns] == [CHECK_COLUMN]:
            return
    raise UcrgError(f"{path}: {found}, and is never replaced. Choose another name with -o.")
