"""Training a source from labelled cloud files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ucrg.align.heights import Heights, require_height_field
from ucrg.align.layout import field_named
from ucrg.align.noise import Noise
from ucrg.align.scan import Scan
from ucrg.core.arrays import NO_CLASS, Array, has_position
from ucrg.core.errors import UcrgError, needing
from ucrg.core.points import Points
from ucrg.core.progress import SILENT, Progress
from ucrg.engine.folder import output_file
from ucrg.engine.ledger import digest, stamp
from ucrg.engine.runner import Stream
from ucrg.io.paths import AnyPath
from ucrg.jobs.calibrating import plan_blocks
from ucrg.jobs.reference import Reference
from ucrg.sources.boosted import train_boosted
from ucrg.sources.provenance import Fingerprinter, SeenCloud
from ucrg.sources.recipe import Labelled, Recipe
from ucrg.sources.trained import CheckpointFile, SourceCard, Trained
from ucrg.study.passed_over import warn_of_passed_over, warn_of_passed_over_in
from ucrg.study.paths import clouds_named
from ucrg.study.study import Study

MAX_POINTS = 5_000_000


def train(
    study: AnyPath,
    clouds: Sequence[AnyPath],
    out: AnyPath,
    model: str = "height",
    *,
    overwrite: bool = False,
    progress: Progress = SILENT,
    **settings: Any,
) -> SourceCard:
    """Train a source on labelled `clouds` (by default the study's `training`), saved as `out`.

    Args:
        model: "height", "geometry", "pointnet" or "kpconv".
        **settings: `seed`, `class_weights`, `fields`, `height` and `steps`, as in a study.
    """
    opened = Study.open(study)
    recipe = Recipe.checked(kind=model, **settings)
    if clouds:
        warn_of_passed_over(Path(), clouds, progress)
    else:
        warn_of_passed_over_in(opened, ["training"], progress)
    paths, path = clouds_named(clouds) or opened.clouds("training"), Path(out)
    with (
        output_file(path, [*paths, *opened.inputs(models=False)], overwrite) as folder,
        folder.writing(path) as draft,
    ):
        trained = train_source(opened, paths, recipe, path, progress)
        trained.save(draft)
    return trained.card


def fingerprint_of(study: Study, clouds: Sequence[Path], recipe: Recipe) -> str:
    """Of everything that training depends on."""
    keys = study.file.clouds.model_dump(include={"label_field", "height_field", "unit", "up"})
    return digest(recipe.model_dump_json(), study.legend.model_dump_json(), keys, stamp(clouds))


def train_source(
    study: Study, clouds: Sequence[Path], recipe: Recipe, out: Path, progress: Progress
) -> Trained:
    """Train on `clouds`, whose labels `study` explains, for the file `out`.

    A network's checkpoints are kept beside that until it is trained.
    """
    classes, fingerprint = study.legend.names, fingerprint_of(study, clouds, recipe)
    class_weights = recipe.weights_of(classes)
    if recipe.is_network:
        with needing("torch", f"a {recipe.kind} model"):
            import safetensors  # noqa: F401  (Missing now is better than missing after training.)

            from ucrg.sources.networks import training

    total = sum(study.scan(cloud).file.count for cloud in clouds)
    if recipe.uses_height:
        require_height_field([*map(study.scan, clouds)], study.file.clouds.height_field)
    progress.begin("Reading training clouds", total)
    read = [
        _read(study, study.scan(c), recipe, MAX_POINTS / max(total, 1), progress) for c in clouds
    ]
    labelled = [cloud for cloud, _ in read]
    found = np.unique(np.concatenate([cloud.labels for cloud in labelled]))
    if (count := np.count_nonzero(found != NO_CLASS)) < 2:
        raise UcrgError(
            f"the training clouds have labels of {count} of the study's classes, expected 2 or "
            "more. Check label_field and ignore."
        )

    card = {
        "recipe": recipe,
        "classes": classes,
        "noise_codes": study.legend.noise_codes,
        "seen": [s for _, s in read],
        "fingerprint": fingerprint,
    }
    if not recipe.is_network:
        progress.begin(f"Training {recipe.kind}")
        return Trained(SourceCard(**card, trees=train_boosted(labelled, class_weights, recipe)))
    progress.begin(f"Training {recipe.kind}", recipe.steps or training.STEPS)
    checkpoint = CheckpointFile(out.with_name(f"{out.name}.checkpoint"), fingerprint)
    form, weights = training.train_segmenter(
        labelled, class_weights, recipe, checkpoint, progress.advance
    )
    checkpoint.path.unlink(missing_ok=True)
    return Trained(SourceCard(**card, network=form), weights)


def model_inputs(scan: Scan, noise: Noise, fields: Sequence[str]) -> Stream:
    """Each chunk of `scan` with its coordinates and the `fields` that a model takes."""
    names = [field_named(scan.file, name, "the model's input") for name in fields]
    return (
        (chunk, noise.hide(chunk, scan.xyz(chunk)), chunk.matrix(names, np.float32))
        for chunk in scan.file.chunks()
    )


def _read(
    study: Study, scan: Scan, recipe: Recipe, share: float, progress: Progress
) -> tuple[Labelled, SeenCloud]:
    scan.require_metric("a model")
    reference, marker = Reference(study, scan), Fingerprinter()
    if reference.field in [field_named(scan.file, name, "fields") for name in recipe.fields]:
        raise scan.file.fault(f"'{reference.field}' holds its labels, so it cannot be an input.")
    if not scan.file.count:
        raise scan.file.fault("it has no points. Train without it.")
    heights = Heights(scan, study.file.clouds.height_field, recipe.uses_height)
    blocks = plan_blocks(scan, reference, share) if share < 0.8 else None
    parts: list[list[Array]] = []
    for chunk, xyz, values in model_inputs(scan, reference.noise, recipe.fields):
        heights.see(xyz)
        marker.see(xyz)
        rows = blocks.rows(xyz) if blocks else np.arange(len(chunk))
        rows = rows[has_position(xyz[rows])]
        parts.append(
            [a[rows] for a in (xyz, values, heights.stated(chunk), reference.labels(chunk))]
        )
        progress.advance(len(chunk))
    reference.require_known_codes()
    xyz, values, stated, labels = map(np.concatenate, zip(*parts, strict=True))
    points = Points(xyz, np.nan_to_num(values, posinf=0, neginf=0), heights.settled(xyz, stated))
    return Labelled(points, labels), marker.described(scan.file.path.name)
