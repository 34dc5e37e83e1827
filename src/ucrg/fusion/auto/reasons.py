"""What a fitted `auto` does, in plain words."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ucrg.fusion.auto.fuser import Auto


def reasons(auto: "Auto") -> Iterator[str]:
    scales = auto.scales
    if auto.base and scales:
        yield (
            f"The sources' scores are averaged, and {1 - auto.smoothing[0]:.0%} of a point's score "
            f"comes from its neighbours, in voxels of {scales.voxel:g} m and up."
        )
    elif auto.base:
        yield "The sources' scores are averaged."

    inputs = ["the sources' scores"] if auto.base else []
    if scales:
        inputs += ["height", "shape", *scales.attributes]
    read = " and ".join(filter(None, (", ".join(inputs[:-1]), *inputs[-1:])))
    for learner, labels in ((auto.from_plots, "plots"), (auto.from_answers, "answers")):
        if learner:
            weight = sum(member.weight for member in learner.members)
            yield (
                f"Models that learnt from the {labels} make up {weight:.0%} of the result. They "
                f"read {read}."
            )
    if held := auto.held_out:
        before = f", against {held.smoothed:.1f} without the models" if held.smoothed else ""
        yield f"On plots held out in turn, mIoU was {held.auto:.1f}{before}."
    if not auto.learners:
        yield "Nothing was learnt from labels."
