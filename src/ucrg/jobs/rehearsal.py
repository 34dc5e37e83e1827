"""`run` without its long parts, for `check`: it goes through the same steps, and so is refused for
the same reasons. Nothing is learnt, sources are trained for one step, and no file is kept."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from ucrg.align.inputs import CloudInput
from ucrg.align.reader import CloudReader
from ucrg.core.alignment import AlignedCloud
from ucrg.core.progress import Progress
from ucrg.core.reading import Reading
from ucrg.engine.folder import output_folder
from ucrg.fusion.fusion import Fusion
from ucrg.fusion.options import FusionOptions
from ucrg.jobs.answered import for_learning
from ucrg.jobs.calibrating import FOR_DEGREES, with_answered_points
from ucrg.jobs.fitting import read_evidence, require_two_classes
from ucrg.jobs.fusing import Fusing
from ucrg.jobs.made_sources import SourceMaker
from ucrg.jobs.output import Output
from ucrg.jobs.predicting import Predicting
from ucrg.model.model import Model
from ucrg.sources.recipe import MODEL_KINDS
from ucrg.study.study import Study


@dataclass(frozen=True)
class Rehearsal:
    """How the `plots` were read, and a `model` that asks of a cloud what the fitted one will."""

    study: Study
    plots: Sequence[AlignedCloud]
    readings: Mapping[str, Reading]
    model: Model
    made: Mapping[str, Predicting]

    def open(self, cloud: CloudInput) -> CloudReader:
        """A query cloud, with those of its sources that have files already."""
        for job in self.made.values():
            job.open(cloud.with_sources())
        if self.study.options.needs_distances:
            cloud.scan().require_metric("this method", FOR_DEGREES)
        readings = {n: self.readings[n] for n in cloud.sources if n not in self.made}
        model = self.model.model_copy(update={"sources": readings})
        return Fusing(model, self.study.legend, Output()).open(cloud)


def rehearse(study: Study, progress: Progress) -> Rehearsal:
    options = study.options
    with TemporaryDirectory() as scratch, output_folder(Path(scratch), [], [], False) as folder:
        maker = SourceMaker(_with_brief_training(study), folder, folder.root, folder.root, progress)
        evidence = read_evidence(maker, options, to_fit=False)
        made = maker.jobs()
    if not study.sources and not evidence.plots:  # Answers at points that are noise do not count.
        answered = with_answered_points(None, for_learning(study), progress, True).labelled
        require_two_classes(study, np.concatenate([cloud.labels for cloud in answered]))

    plain = FusionOptions(method="equal") if options.chosen.needs_labels else options
    unlabelled = evidence.points.keeping(np.zeros(len(evidence.points.labels), bool))
    model = Model(
        sources={name: evidence.readings[name] for name in unlabelled.points.sources},
        classes=study.legend.names,
        codes=tuple(study.legend.classes.values()),
        fusion=Fusion(method=plain.method_name, fuser=plain.chosen.fit(unlabelled, plain)),
    )
    return Rehearsal(study, evidence.plots, evidence.readings, model, made)


def _with_brief_training(study: Study) -> Study:
    if not any(table.model in MODEL_KINDS for table in study.file.sources.values()):
        return study
    sources = {
        name: table.updated(steps=1) if table.model in MODEL_KINDS else table
        for name, table in study.file.sources.items()
    }
    return Study(study.path, study.file.updated(sources=sources))
