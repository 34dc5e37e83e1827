"""For a model of format version 1: measuring across a cloud how far its two members agree."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from ucrg.core.points import Points
from ucrg.learn.agreement import RegionalAgreement, difference_and_change, is_probed
from ucrg.learn.features import Context

if TYPE_CHECKING:
    from ucrg.fusion.auto.fuser import Auto

_BLOCK = 8000


def context_and_agreement(
    auto: "Auto", pieces: Iterable[Points]
) -> tuple[Context | None, RegionalAgreement]:
    """Both from one pass over the `pieces`."""
    assert auto.scales and auto.from_plots
    probed: list[Points] = []

    def probing(piece: Points) -> Points:
        piece = piece.located()
        probed.append(piece.take(np.flatnonzero(is_probed(piece.coordinates))))
        return piece

    context = auto.context(map(probing, pieces))
    probes, measured = Points.join(probed), [np.empty((2, 0))]
    for block in probes.batches(_BLOCK):
        features = auto.features(block, context)
        prior = auto.prior(features)
        measured.append(
            difference_and_change(auto.from_plots.member_scores(features, prior), prior)
        )
    return context, RegionalAgreement(probes.coordinates, np.hstack(measured), auto.scales.voxel)
