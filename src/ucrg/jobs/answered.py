"""The user's answers in a job: learnt from, kept in the map, and recorded."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ucrg.align.answers import Answers, cloud_names
from ucrg.align.inputs import CloudInput
from ucrg.core.errors import listing
from ucrg.core.labels import Labels
from ucrg.core.legend import Legend
from ucrg.core.progress import Progress
from ucrg.engine.runner import Decided
from ucrg.evaluate.summary import LabelsUsed
from ucrg.geometry.patches import thinned_patches
from ucrg.geometry.spacing import spacing_of
from ucrg.io.label_text import label_file_text
from ucrg.study.paths import files_matching
from ucrg.study.study import Study

_PATCH_CELL = 10  # Point spacings.
_UNREAD = (".xlsx", ".xls", ".ods", ".numbers", ".bin", ".sbf", ".e57", ".shp", ".gpkg")


def answers_of(study: Study, progress: Progress) -> Answers:
    """The study's answers. Call this once at the start of a job: it reports what they replace."""
    if study.file.clouds.labels:
        warn_of_unread(study, progress)
        progress.begin("Matching labels")
    for note in study.answers.notes:
        progress.warn(note)
    return study.answers


def warn_of_unread(study: Study, progress: Progress) -> None:
    """Name the workbooks and the like among the labels, unless each was also saved as labels."""
    read = {path.with_suffix("") for path in study.files()}
    found = (p for own in study.file.clouds.labels for p in files_matching(study.path.parent, own))
    others = (p for p in found if p.suffix.lower() in _UNREAD and not p.name.startswith("~$"))
    if left := [path for path in others if path.with_suffix("") not in read]:
        progress.warn(f"Passed over {listing(left, 6)}. Save labels as CSV or LAZ.")


def with_answers(study: Study, clouds: Sequence[CloudInput]) -> list[CloudInput]:
    """The `clouds`, each with its answers if it has any."""
    answers, paths = study.answers, study.paths("query", required=False)
    own = {paths[index]: answers.of_cloud(index) for index in np.unique(answers.cloud)}
    return [replace(cloud, answers=own.get(cloud.path) or None) for cloud in clouds]


def for_learning(study: Study, each: int = 3) -> list[CloudInput]:
    """The query clouds that have answers, with brushed patches thinned to `each` in a cell."""
    answers, clouds = study.answers, []
    labelled, paths = answers.labelled, study.paths("query", required=False)
    for index in np.unique(answers.cloud[labelled]):
        cloud, own = study.cloud(paths[index]), labelled[answers.cloud[labelled] == index]
        if len(own) > each:
            scan = cloud.scan()
            xyz = scan.units.in_metres(answers.position[own])
            cell = _PATCH_CELL * spacing_of([scan.first_points()])
            own = own[thinned_patches(xyz, answers.classes[own], cell, each)]
        own = own[np.argsort(answers.row[own])]
        clouds.append(replace(cloud, answers=Labels(answers.row[own], answers.classes[own])))
    return clouds


def keeping_answers(decided: Decided, answers: Labels | None) -> Decided:
    """Each answered point gets the user's class, with full confidence."""
    seen = 0
    for chunk, decision, votes in decided:
        if answers and (own := answers.within(seen, len(chunk))):
            labels, confidence = decision.labels.copy(), decision.confidence.copy()
            scores = decision.scores.copy()
            labels[own.rows], confidence[own.rows] = own.classes, 1
            scores[own.rows] = own.classes[:, None] == np.arange(scores.shape[1])
            decision = replace(decision, labels=labels, confidence=confidence, scores=scores)
        seen += len(chunk)
        yield chunk, decision, votes


def counted(answers: Answers, legend: Legend) -> LabelsUsed:
    counts = np.bincount(answers.classes[answers.labelled], minlength=len(legend))
    return LabelsUsed(
        files=[str(path) for path in answers.files],
        class_points=dict(zip(legend.names, counts.tolist(), strict=True)),
        skipped=len(answers) - counts.sum(),
        replaced=answers.notes,
    )


def labels_used(study: Study) -> LabelsUsed | None:
    return counted(study.answers, study.legend) if study.file.clouds.labels else None


def used_text(study: Study) -> str:
    """A label file of every answer, with the `row` of its point in its cloud and in the output."""
    answers, own = study.answers, study.answers.labelled
    clouds = np.array(cloud_names(study.paths("query")), object)[answers.cloud[own]]
    classes = np.array(study.legend.names, object)[answers.classes[own]]
    return label_file_text(clouds, answers.position[own], classes, row=answers.row[own])
