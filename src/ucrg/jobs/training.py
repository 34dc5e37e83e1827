"""Training a source from labelled cloud files."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ucrg.align.inputs import CloudInput
from ucrg.align.reader import CloudReader
from ucrg.core.arrays import NO_CLASS
from ucrg.core.errors import UcrgError, needing
from ucrg.core.labelled import LabelledPoints
from ucrg.core.points import Points
from ucrg.core.progress import Progress
from ucrg.engine.ledger import digest, stamp
from ucrg.jobs.labelled import read_labelled, require_height_field, share_to_keep
from ucrg.sources.boosted import train_boosted
from ucrg.sources.provenance import Fingerprinter, SeenCloud
from ucrg.sources.recipe import Recipe
from ucrg.sources.trained import CheckpointFile, SourceCard, Trained
from ucrg.study.study import Study

MAX_POINTS = 5_000_000


def fingerprint_of(
    study: Study, clouds: Sequence[Path], recipe: Recipe, answered: Sequence[CloudInput] = ()
) -> str:
    """Of everything that training depends on."""
    keys = study.file.clouds.model_dump(include={"label_field", "height_field", "unit", "up"})
    stamps = stamp(clouds) + [(stamp([cloud.path]), cloud.settings) for cloud in answered]
    return digest(recipe.model_dump_json(), study.legend.model_dump_json(), keys, stamps)


def train_source(
    study: Study,
    clouds: Sequence[Path],
    recipe: Recipe,
    out: Path,
    progress: Progress,
    answered: Sequence[CloudInput] = (),
) -> Trained:
    """Train on `clouds`, whose labels `study` explains, and on `answered` ones, for the file `out`.

    A network's checkpoints are kept beside that until it is trained.
    """
    classes, fingerprint = study.legend.names, fingerprint_of(study, clouds, recipe, answered)
    class_weights = recipe.weights_of(classes)
    if recipe.is_network:
        with needing("torch", f"a {recipe.kind} model"):
            import safetensors  # noqa: F401  (Missing now is better than missing after training.)

            from ucrg.sources.networks import training

    labelled, seen = _read([*map(study.cloud, clouds), *answered], recipe, progress)
    found = np.unique(np.concatenate([cloud.labels for cloud in labelled]))
    if (count := np.count_nonzero(found != NO_CLASS)) < 2:
        remedy = "Label other classes too" if answered else "Check label_field and ignore"
        raise UcrgError(
            f"the training clouds have labels of {count} of the study's classes, expected 2 or "
            f"more. {remedy}."
        )

    card = {
        "recipe": recipe,
        "classes": classes,
        "noise_codes": study.legend.noise_codes,
        "seen": seen,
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


def _read(
    clouds: Sequence[CloudInput], recipe: Recipe, progress: Progress
) -> tuple[list[LabelledPoints], list[SeenCloud]]:
    total = sum(cloud.scan().file.count for cloud in clouds)
    if recipe.uses_height:
        require_height_field(clouds)
    progress.begin("Reading training clouds", total)
    labelled, seen, share = [], [], share_to_keep(total, MAX_POINTS)

    def see(points: Points) -> None:
        fingerprinter.see(points.coordinates)
        progress.advance(len(points))

    for cloud in clouds:
        reader = CloudReader(
            cloud, {}, coordinates=True, height=recipe.uses_height, fields=recipe.fields
        )
        reader.scan.require_metric("a model")
        if (field := reader.reference.field) in reader.fields.values():
            raise reader.scan.file.fault(f"'{field}' holds its labels, so it cannot be an input.")
        fingerprinter = Fingerprinter()
        labelled.append(read_labelled(reader, share, see).located())
        seen.append(fingerprinter.described(cloud.path.name))
    return labelled, seen
