"""Which prediction is scored against which reference, when either is a folder."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from ucrg.align.cloud_names import CloudLookup
from ucrg.core.errors import UcrgError, listing
from ucrg.io.formats import SOURCE_SUFFIXES
from ucrg.jobs.finished_map import FinishedMap
from ucrg.study.paths import clouds_in, files_matching


@dataclass(frozen=True)
class Pairs:
    """Each reference's prediction, and why some files have no partner."""

    predictions: dict[Path, Path]
    unpaired: dict[str, str] = field(default_factory=dict)
    tiled: bool = False


def pair_up(prediction: Path, reference: Path | None) -> Pairs:
    """In folders, files go together by their names without the suffix."""
    if not prediction.is_dir() and not (reference and reference.is_dir()):
        return Pairs({reference or prediction: prediction})
    predicted, tiled = _files(prediction, with_sources=reference is not None)
    if reference is None:
        return Pairs({path: path for path in predicted}, tiled=tiled)
    references = _files(reference, with_sources=False)[0]
    lookup, pairs, unpaired = CloudLookup(references), dict[Path, Path](), {}
    for path in predicted:
        found = [references[index] for index in lookup.called(path.stem)]
        if not found:
            unpaired[str(path)] = "it has no reference"
        elif len(found) > 1 or pairs.setdefault(found[0], path) != path:
            rivals = [*found, *(pairs.get(own, own) for own in found), path]
            raise UcrgError(
                f"{listing(dict.fromkeys(rivals))} have one name, so it is unclear which to score "
                "against which. Score them one by one."
            )
    if not pairs:
        raise UcrgError(
            f"{reference}: no cloud there ({listing((p.name for p in references), 4)}) is named as "
            f"a prediction is ({listing((p.name for p in predicted), 4)}). Name each pair alike."
        )
    if prediction.is_dir():
        unpaired |= {str(path): "it has no prediction" for path in references if path not in pairs}
    return Pairs(pairs, unpaired, tiled)


def _files(path: Path, with_sources: bool) -> tuple[list[Path], bool]:
    """Also whether they are known to be tiles. Of ucrg's own folder, only the latest map."""
    if not path.is_dir():
        return [path], False
    with suppress(UcrgError):
        made = FinishedMap.open(path)
        return [cloud.path for cloud in made.clouds], made.study.clouds.tiled
    others = (own for own in files_matching(path, ".") if own.suffix.lower() in SOURCE_SUFFIXES)
    if found := clouds_in(path) or [*others] * with_sources:
        return found, False
    raise UcrgError(f"{path}: the folder holds no cloud. Check the path.")
