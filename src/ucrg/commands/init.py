"""`ucrg init`: a first draft of a study, from the folders that a user already has."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

from ucrg.core.errors import UcrgError, listing
from ucrg.core.names import distinct
from ucrg.core.progress import SILENT, Progress
from ucrg.core.record import Record
from ucrg.io.atomic import write_text
from ucrg.io.formats import CLOUD_SUFFIXES
from ucrg.io.paths import AnyPath, identity
from ucrg.study.drafting.clouds import Cloud, find_clouds, subfolders
from ucrg.study.drafting.legend import draft_legend
from ucrg.study.drafting.meanings import Interpreter
from ucrg.study.drafting.plots import assign_roles
from ucrg.study.drafting.sources import Source, is_written_beside, source_in, sources_beside
from ucrg.study.drafting.text import StudyText, needs_editing
from ucrg.study.passed_over import warn_of_passed_over
from ucrg.study.paths import clouds_in, clouds_named


class Drafted(Record):
    """What `init` wrote.

    Attributes:
        labels: The folder for answers.
        notes: What was assumed or left out, in words.
        to_edit: By its number, each line that holds a "?". The study is refused until none does.
    """

    path: Path
    labels: Path
    classes: tuple[str, ...]
    calibration: tuple[Path, ...]
    query: tuple[Path, ...]
    sources: tuple[str, ...]
    notes: tuple[str, ...]
    to_edit: dict[int, str]


def init(
    folder: AnyPath = ".",
    out: AnyPath | None = None,
    *,
    calibration: Sequence[AnyPath] = (),
    query: Sequence[AnyPath] = (),
    sources: Sequence[AnyPath] = (),
    progress: Progress = SILENT,
) -> Drafted:
    """Draft a commented study, by default as ucrg.toml in `folder`, with a folder for labels.

    Clouds and source folders that are not named are looked for in `folder`.
    """
    root = Path(folder)
    path = Path(out) if out else root / "ucrg.toml"
    if path.exists():
        raise UcrgError(f"{path}: it exists already. Move it, or choose another name with -o.")
    if not root.is_dir():
        raise UcrgError(f"{root}: there is no such folder. Name the one that holds your clouds.")
    progress.begin("Looking at the clouds")
    plots, others = ([*map(Cloud, clouds_named(names))] for names in (calibration, query))
    found, copies = ([], []) if plots and others else find_clouds(root)
    named = {identity(cloud.path) for cloud in (*plots, *others)}
    found = [cloud for cloud in found if identity(cloud.path) not in named]
    if not (clouds := [*plots, *others, *found]):
        warn_of_passed_over(Path(), [root, *subfolders(root)], progress)
        raise UcrgError(
            f"{root}: found no cloud in it or in its folders, expected files that end in "
            f"{listing(CLOUD_SUFFIXES)}. Name the folder that holds your scans."
        )

    progress.begin("Looking at the sources")
    tools = _sources(root, [*map(Path, sources)], clouds, copies)
    roles = assign_roles(plots, found, others, not all(t.may_be_ground_filter for t in tools))
    listed = [*(plot.cloud for plot in roles.plots), *roles.query]
    classes = draft_legend(roles, tools)
    interpreter = Interpreter(classes.legend, bool(roles.plots))
    read = [(tool, interpreter.meanings(tool)) for tool in tools]
    usable = [tool for tool, meanings in read if meanings.is_usable]
    homes = dict.fromkeys(cloud.path.parent for cloud in listed)
    warn_of_passed_over(Path(), homes, progress)

    labels = _folder_for_labels(path.parent)
    text = StudyText(path.parent).written(classes, roles, labels.name, read)
    labels.mkdir(parents=True, exist_ok=True)
    write_text(path, text)
    notes = [f"The classes ({listing(classes.legend.names)}) are {classes.origin}.", *roles.notes]
    for note in dict.fromkeys(own.note for _, own in read if own.note):
        names = [f"'{tool.name}'" for tool, own in read if own.note == note]
        notes.append(f"{'Source' if len(names) == 1 else 'Each of'} {listing(names)}: {note}")
    notes += _gaps(usable, listed)
    notes += [] if query else _unlisted(root, listed, tools)
    return Drafted(
        path=path,
        labels=labels,
        classes=classes.legend.names,
        calibration=[plot.cloud.path for plot in roles.plots],
        query=[cloud.path for cloud in roles.query],
        sources=[tool.name for tool in usable],
        notes=notes,
        to_edit={n: own for n, own in enumerate(text.split("\n"), 1) if needs_editing(own)},
    )


def _sources(
    root: Path, named: Sequence[Path], clouds: Sequence[Cloud], copies: Sequence[Path]
) -> list[Source]:
    found = []
    for folder in named:
        if not (source := source_in(folder, clouds)):
            raise UcrgError(f"{folder}: no file in it goes with a cloud, by name or by size.")
        found.append(source)
    if not named:
        homes = {cloud.path.parent.resolve() for cloud in clouds}
        folders = [
            f for f in subfolders(root) if not any(h.is_relative_to(f.resolve()) for h in homes)
        ]
        folders = [folder for folder in folders if not is_written_beside(folder)]
        beside = {cloud.path.parent for cloud in clouds}
        apart = (p.parent for p in copies if p.parent not in beside)
        folders += {f: None for f in apart if not any(map(f.is_relative_to, folders))}
        found += filter(None, (source_in(folder, clouds) for folder in folders))
        found += sources_beside(clouds, copies)
    names = distinct([source.name for source in found])
    return [replace(source, name=name) for source, name in zip(found, names, strict=True)]


def _folder_for_labels(base: Path) -> Path:
    """`labels`, unless that name is taken by a file, or by arrays, which are no label files."""
    names = (f"answers-{n}" if n > 1 else ("labels", "answers")[n] for n in count())
    arrays = (".npy", ".npz", ".labels")
    return next(
        folder
        for folder in map(base.joinpath, names)
        if not folder.exists()
        or (folder.is_dir() and not any(path.suffix in arrays for path in folder.iterdir()))
    )


def _gaps(sources: Sequence[Source], clouds: Sequence[Cloud]) -> Iterator[str]:
    for source in sources:
        if lacking := [cloud.path.name for cloud in clouds if cloud not in source.files]:
            yield (
                f"Source '{source.name}' has no file for {listing(lacking, 4)}. Run it on those, "
                "or take them or it out of the study."
            )


def _unlisted(root: Path, clouds: Sequence[Cloud], sources: Sequence[Source]) -> list[str]:
    used = [*(cloud.path for cloud in clouds), *(p for s in sources for p in s.files.values())]
    homes = {path.parent.resolve() for path in used}
    folders = [f for f in (root, *subfolders(root)) if f.resolve() not in homes]
    left = [f for f in folders if any(Cloud(path).count for path in clouds_in(f)[:3])]
    return [
        f"The clouds in {listing(left, 6)} are not listed. Add any that you want to query."
    ] * bool(left)
