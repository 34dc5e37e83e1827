"""`ucrg train`: training a source."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ucrg.core.progress import SILENT, Progress
from ucrg.engine.folder import output_file
from ucrg.io.paths import AnyPath
from ucrg.jobs.training import train_source
from ucrg.sources.recipe import Recipe
from ucrg.sources.trained import SourceCard
from ucrg.study.passed_over import warn_of_passed_over, warn_of_passed_over_in
from ucrg.study.paths import clouds_named
from ucrg.study.study import Study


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
    paths, path = clouds_named(clouds) or opened.paths("training"), Path(out)
    with (
        output_file(path, [*paths, *opened.files(models=False)], overwrite) as folder,
        folder.writing(path) as draft,
    ):
        trained = train_source(opened, paths, recipe, path, progress)
        trained.save(draft)
    return trained.card
