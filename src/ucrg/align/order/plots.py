"""Row order on the calibration plots, where agreement with the labels confirms it."""

from collections.abc import Sequence

import numpy as np

from ucrg.align.order.agreement import (
    Neighbours,
    chance_disagreement,
    disagreement,
    is_misordered,
    is_sorted,
    row_disagreement,
)
from ucrg.align.order.sample import RowSample
from ucrg.core.arrays import NO_CLASS, Array
from ucrg.core.reading import Smoothness

_FEWEST = 50  # Pairs or points from which a share is estimated.


def misordered_plots(plots: Sequence[RowSample], source: str) -> list[int]:
    """The positions in `plots` of those whose points are plainly not the rows of `source`."""
    confirmed = [plot for plot in plots if _labels_confirm(plot, source, slice(None))]
    fitted = measure_smoothness(confirmed, source)

    def is_wrong(plot: RowSample, part: slice) -> bool:
        return not _labels_confirm(plot, source, part) and (
            is_misordered(plot, source, fitted, part)
            or _lacks_the_labels_pattern(plot, source, part)
        )

    return [i for i, plot in enumerate(plots) if any(is_wrong(plot, p) for p in plot.parts())]


def measure_smoothness(plots: Sequence[RowSample], source: str) -> Smoothness | None:
    """How often `source` gives nearby points different classes; None with too few points."""
    distances, differ = [np.empty(0)], [np.empty(0, bool)]
    for plot in plots:
        for pairs in plot.at_all_distances:
            voted = pairs.take(pairs.voted(plot.votes[source]))
            distances.append(voted.distance)
            differ.append(voted.differ(plot.votes[source]))
    octaves, octave_of, counts = np.unique(
        np.rint(np.log2(np.concatenate(distances))), return_inverse=True, return_counts=True
    )
    if not (enough := counts >= _FEWEST).any() or not any(plot.neighbours for plot in plots):
        return None
    shares = np.bincount(octave_of, np.concatenate(differ)) / counts
    return Smoothness(
        spacing=np.median(np.concatenate([plot.neighbours.distance for plot in plots])),
        distances=2 ** octaves[enough],
        disagreement=shares[enough].round(3),
        noise=_noise(plots, source).round(3),
    )


def _noise(plots: Sequence[RowSample], source: str) -> Array:
    rows = []
    for plot in plots:
        votes = plot.votes[source]
        pairs = plot.neighbours.take(plot.neighbours.voted(votes))
        rows.append([plot.labels[source][pairs.first], votes[pairs.first], pairs.differ(votes)])
    labels, votes, differ = np.hstack(rows)
    noise = np.zeros(int(votes.max(initial=0)) + 1)
    for label in np.unique(labels[labels != NO_CLASS]):
        usual = np.bincount(votes[labels == label]).argmax()
        noise[usual] = max(noise[usual], differ[labels == label].mean())
    return noise


def _labels_confirm(plot: RowSample, source: str, part: slice) -> bool:
    """Whether the votes predict the labels well, or better than the same votes shifted."""
    votes, labels = plot.votes[source][part], plot.labels[source][part]
    own, shifted = (_explained(labels, guess) for guess in (votes, np.roll(votes, plot.long_lag)))
    return own > min(0.5, shifted + 0.1)


def _explained(labels: Array, votes: Array) -> float:
    """Goodman and Kruskal's τ: from 0 to 1, and the same under any mapping of the classes."""
    both = (labels != NO_CLASS) & (votes != NO_CLASS)
    labels, votes = labels[both], votes[both]
    if len(labels) < _FEWEST or not (in_all := chance_disagreement(labels)):
        return 0.0
    under = (labels[votes == vote] for vote in np.flatnonzero(np.bincount(votes)))
    return 1 - sum(len(own) * chance_disagreement(own) for own in under) / len(labels) / in_all


def _lacks_the_labels_pattern(plot: RowSample, source: str, part: slice) -> bool:
    """Whether neighbours share labels but not votes, though the source is more than noise."""
    votes, labels = plot.votes[source], plot.labels[source]
    by_vote, by_label = Neighbours.of(plot, votes, part), Neighbours.of(plot, labels, part)
    if not (by_vote.are_enough and by_label.are_enough) or is_sorted(votes):
        return False
    if by_vote.disagreement < 0.85 * by_vote.control or not by_vote.exceed(0.4 * by_vote.control):
        return False
    by_chance = chance_disagreement(labels[part])
    if by_label.disagreement + by_label.margin > 0.6 * by_chance:
        return False
    explained = _explained(labels[part], votes[part])
    if explained < 0.005 and _agrees_with_another(plot, source, part):
        return True
    in_runs = row_disagreement(votes[part], 1) < 0.7 * chance_disagreement(votes[part])
    labels_show = not is_sorted(labels) and by_label.disagreement < 0.4 * by_label.control
    return in_runs and labels_show and explained < 0.2


def _agrees_with_another(plot: RowSample, source: str, part: slice) -> bool:
    """Whether it agrees well beyond chance with a source that is not its copy."""
    own = plot.votes[source][part]
    others = (votes[part] for votes in plot.votes.values())
    return any(0 < disagreement(own, v) < 0.7 * chance_disagreement(own, v) for v in others)
