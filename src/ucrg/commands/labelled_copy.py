"""A cloud in memory, with the fields that `ucrg run` adds to a file."""

from typing import TYPE_CHECKING, Any

from ucrg.align.declared import Cloud, in_python_terms
from ucrg.align.memory import CloudInMemory, ScanInMemory
from ucrg.align.reader import CloudReader
from ucrg.core.decision import Decision
from ucrg.core.errors import UcrgError
from ucrg.io.formats import check_writable
from ucrg.jobs.output import Output
from ucrg.model.classes import Classes

if TYPE_CHECKING:
    from laspy import LasData


def labelled_copy(
    cloud: Any, decision: Decision, *, scores: bool = False, classification: bool = False
) -> "LasData":
    """A copy of the `laspy.LasData` `cloud`, with `ucrg_class` and `ucrg_confidence`.

    `ucrg_class` holds label codes, or class indices if the classes have no codes.

    Args:
        scores: Also add each class's fused score, as `ucrg_p_NAME`.
        classification: Also set that field. Noise, and a point without a prediction, keep theirs.
    """
    from ucrg.io.las.memory import LasInMemory

    scan = ScanInMemory.of_cloud(Cloud.of(cloud), "the cloud")
    file, output = scan.file, Output(scores=scores, classification=classification)
    assert isinstance(file, LasInMemory)
    if not isinstance(decision, Decision) or decision.classes is None:
        raise UcrgError(
            f"found {type(decision).__name__}, expected the Decision that `decide` returns."
        )
    if len(decision.labels) != file.count:
        raise UcrgError(
            f"the decision is for {len(decision.labels):,} points, but the cloud has "
            f"{file.count:,}. Pass the cloud that was decided."
        )
    if classification and decision.class_codes is None:
        raise UcrgError(
            "classification holds label codes, and these classes have none. Fit with "
            'classes={"ground": 2, ...}.'
        )
    classes = Classes(decision.classes, decision.class_codes)
    legend, chunk = classes.legend, scan.all_points
    added, largest = output.columns(legend), max(own[0] for own in legend.classes.values())
    with in_python_terms():
        check_writable(file, file.path.suffix.lower(), added, largest)
        reader = CloudReader(CloudInMemory(file.path, classes.noise_codes, opened=scan), {})
        return file.with_columns(added, [(chunk, output.values(legend, reader, chunk, decision))])
