"""Writing a file for each cloud of a survey, and keeping those that are finished already."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from ucrg.engine.folder import OutputFolder
from ucrg.engine.job import Task
from ucrg.engine.survey import AnyJob, Survey
from ucrg.evaluate.summary import CloudResult, Outcome

Writer = Callable[[AnyJob, Task, OutputFolder, Path], CloudResult]
"""Writes a task's output as the folder's draft of that path."""


def write_outputs(
    survey: Survey[AnyJob],
    stage: str,
    write: Writer[AnyJob],
    outputs: Mapping[Path, Path],
    folder: OutputFolder,
) -> Outcome:
    results, failures = {}, {}
    for cloud in survey.points:
        if result := folder.ledger.finished(outputs[cloud], survey.inputs(cloud)):
            results[cloud] = result.updated(kept=True, cloud=str(cloud), output=str(outputs[cloud]))
    due = (cloud for cloud in survey.points if cloud not in results)
    results |= survey.map(stage, {c: partial(_published, write, folder, outputs[c]) for c in due})
    for cloud, output in outputs.items():
        if cloud in survey.failures:
            older = f" ({output} is from an earlier run.)" if output.exists() else ""
            failures[str(cloud)] = survey.failures[cloud] + older
    return Outcome(clouds=[results[c] for c in outputs if c in results], failures=failures)


def _published(
    write: Writer[AnyJob], folder: OutputFolder, output: Path, job: AnyJob, task: Task
) -> CloudResult:
    result = write(job, task, folder, output).updated(fingerprint=task.inputs)
    folder.ledger.publish(folder.draft(output), output, task.inputs, result)
    return result
