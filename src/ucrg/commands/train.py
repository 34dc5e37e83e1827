"""`ucrg train`: training a source."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ucrg.core.progress import SILENT, Progress
from ucrg.engine.folder import output_file
from ucrg.io.paths import AnyPath
from ucrg.jobs.answered import answers_of, for_learning
from ucrg.jobs.training import train_source
from ucrg.sources.recipe import Recipe
from ucrg.sources.trained import SourceCard
from ucrg.study.passed_over import warn_of_passed_over, warn_of_passed_over_in
from ucrg.study.paths import clouds_named
from ucrg.study.study import Study

_KEPT_OF_PATCHES = 12  # A source has more to learn from a patch than the weights of a fusion have.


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
    """Train a source on labelled `clouds`, and save it as `out`.

    By default it learns from the study's `training` clouds and its `labels`.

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
    paths, path, answered = clouds_named(clouds), Path(out), []
    if not paths:
        answers_of(opened, progress)
        answered = for_learning(opened, _KEPT_OF_PATCHES)
        paths = opened.paths("training", required=opened.lists("training") or not answered)
    with (
        output_file(path, [*paths, *opened.files(models=False)], overwrite) as folder,
        folder.writing(path) as draft,
    ):
        trained = train_source(opened, paths, recipe, path, progress, answered)
        trained.save(draft)
    return trained.card
