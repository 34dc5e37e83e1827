"""All that the page can ask for. It keeps no state of its own, so any number of tabs agree."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from itertools import islice
from typing import Annotated

import numpy as np
from pydantic import Field

from ucrg.align.answers import cloud_names
from ucrg.app import scenes
from ucrg.app.answer_file import Answer, AnswerFile, Place
from ucrg.app.learner import Learner
from ucrg.app.maps import decided
from ucrg.app.scenes import Json
from ucrg.app.surroundings import Ball, Surroundings
from ucrg.app.writing import Writing
from ucrg.core.arrays import Array
from ucrg.core.errors import UcrgError
from ucrg.report import palette
from ucrg.report.scripts import encoded
from ucrg.study.study import Study

Xyz = tuple[float, float, float]
NO_FOLDER = (
    'the study lists no folder for the answers. Add labels = ["labels"] under [clouds], and make '
    "that folder beside the study."
)
_LISTED = 200  # Earlier answers, and doubted ones.


@dataclass(frozen=True)
class Session:
    """A check sample has no `learner`, so nothing can learn from it or show it the map.

    Attributes:
        given: The user's list of points to ask about, if there is one.
        own: Where all other answers go.
    """

    REQUESTS = (
        *("state", "next_question", "question", "answer", "correct"),
        *("patch", "map", "overview", "overview_map", "write"),
    )

    study: Study
    surroundings: Surroundings
    given: AnswerFile | None
    own: AnswerFile | None
    learner: Learner | None
    writing: Writing
    notes: tuple[str, ...] = ()

    def setup(self) -> Json:
        classes, file = self.study.legend.names, self.given or self.own
        sample = self.learner.snapshot.learning.sample if self.learner else None
        return {
            "study": self.study.path.absolute().parent.name,
            "classes": classes,
            "colours": palette.colours(classes),
            "ramp": (palette.NEUTRAL, *palette.RAMP[1:]),
            "clouds": cloud_names([cloud.path for cloud in self.surroundings.clouds]),
            "sampled": np.unique(sample.cloud[sample.drawn]).tolist() if sample else [],
            "tiled": self.surroundings.tiled,
            "has_map": self.learner is not None,
            "file": file.path.name if file else "",
            "out": str(self.writing.out),
            "notes": self.notes,
        }

    def state(self) -> Json:
        learner, answers = self.learner, self._answers()
        counts, snapshot = Counter(self._saved().values()), learner.snapshot if learner else None
        counts += snapshot.counts if snapshot else Counter()
        doubts = snapshot.doubted.items() if snapshot else ()

        def listed(pairs: Iterable[tuple[Place, Answer]]) -> list[Json]:
            return [{"place": vars(at), "answer": own} for at, own in islice(pairs, _LISTED)]

        asked = [*self.given.answers.values()] if self.given else None
        return {
            "counts": [counts[c] for c in range(len(self.study.legend))],
            "skipped": counts["skip"],
            "left": asked and asked.count(None),
            "recent": listed(reversed(answers.items())),
            "doubted": listed((at, own) for at, own in doubts if answers.get(at) == own),
            "fitting": bool(learner and learner.is_fitting),
            "version": snapshot and snapshot.version,
            "seconds": snapshot and snapshot.seconds,
            "hint": snapshot and snapshot.hint,
            "fault": learner and learner.fault,
            "writing": asdict(self.writing.state),
        }

    def next_question(self, holding: list[Place]) -> Json | None:
        """About an open point other than those that the page is `holding`; None if none is left."""
        if not (place := self._first_open(holding)) and self.learner and not self.given:
            self.learner.wait()
            place = self._first_open(holding)
        return self.question(place) if place else None

    def question(self, place: Place) -> Json:
        self._require_cloud(place.cloud)
        answer = self._answers().get(place)
        return scenes.question(self.surroundings, place) | {"answer": answer}

    def answer(self, answers: list[tuple[Place, Answer]]) -> list[tuple[Json, Answer]]:
        """Save answers, or with None take them back. Returns the answers that would undo that."""
        for place, answer in answers:
            self._require_cloud(place.cloud)
            if isinstance(answer, int) and not 0 <= answer < len(self.study.legend):
                raise UcrgError(f"there is no class number {answer}. Reload the page.")
        listed = self.given.answers if self.given else {}
        undo: list[tuple[Json, Answer]] = []
        for file, is_listed in ((self.own, False), (self.given, True)):
            if own := [pair for pair in answers if (pair[0] in listed) == is_listed]:
                if file is None:
                    raise UcrgError(f"{self.study.path}: {NO_FOLDER}")
                undo += zip((asdict(place) for place, _ in own), file.record(own), strict=True)
        if self.learner:
            self.learner.refit()
        return undo

    def correct(
        self, cloud: int, points: Annotated[list[Xyz], Field(max_length=100)], answer: Answer
    ) -> list[tuple[Json, Answer]]:
        """As `answer`, for the points nearest to these places in metres."""
        self._require_map(cloud)
        places = []
        for xyz in points:
            own, _, point = self.surroundings.nearest(cloud, np.array(xyz))
            position = self.surroundings.in_file(own, point.coordinates[0])
            places.append(Place(own, tuple(position.tolist())))
        return self.answer([(place, answer) for place in dict.fromkeys(places)])

    def patch(self, cloud: int, xyz: Xyz) -> Json:
        self._require_map(cloud)
        return scenes.patch(self.surroundings, cloud, np.array(xyz))

    def map(self, ball: Ball) -> Json:
        """Of the points of a scene, with the answers that lie among them."""
        learner = self._require_map(ball.cloud)
        snapshot, surroundings, answers = learner.snapshot, self.surroundings, []
        for place, answer in self._answers().items():
            if isinstance(answer, int) and (surroundings.tiled or place.cloud == ball.cloud):
                xyz = surroundings.in_metres(place.cloud, place.position)
                answers += [((xyz - ball.centre).tolist(), answer)] * ball.holds(ball.cloud, xyz)
        return _map(*learner.maps.of(ball, snapshot.learning.auto)) | {"answers": answers}

    def overview(self, cloud: int) -> Json | None:
        """The sample of a cloud, or of all if they are tiles; None if it has none."""
        sample = self._require_map(cloud).snapshot.learning.sample
        if not len(rows := self._overview_rows(cloud, sample.drawn, sample.cloud)):
            return None
        return scenes.overview(self.surroundings, cloud, sample.xyz[rows], sample.cloud[rows])

    def overview_map(self, cloud: int) -> Json:
        learning = self._require_map(cloud).snapshot.learning
        rows = self._overview_rows(cloud, learning.sample.drawn, learning.sample.cloud)
        return _map(*decided(learning.scores[:, rows]))

    def write(self) -> None:
        self._require_map(0)
        self.writing.start()

    def _saved(self) -> dict[Place, Answer]:
        """The answers in the page's files, the latest last. They count before they are fitted."""
        pairs = (pair for file in (self.given, self.own) if file for pair in file.answers.items())
        return {place: answer for place, answer in pairs if answer is not None}

    def _answers(self) -> dict[Place, Answer]:
        return {**(self.learner.snapshot.others if self.learner else {}), **self._saved()}

    def _first_open(self, holding: list[Place]) -> Place | None:
        if self.given:
            places = [place for place, answer in self.given.answers.items() if answer is None]
        else:
            assert self.learner
            answers = self._answers()
            places = [place for place in self.learner.snapshot.picked if place not in answers]
        return next((place for place in places if place not in holding), None)

    def _overview_rows(self, cloud: int, drawn: Array, clouds: Array) -> Array:
        return np.flatnonzero(drawn & (self.surroundings.tiled | (clouds == cloud)))

    def _require_cloud(self, cloud: int) -> None:
        if not 0 <= cloud < len(self.surroundings.clouds):
            raise UcrgError(f"there is no cloud number {cloud}. Reload the page.")

    def _require_map(self, cloud: int) -> Learner:
        self._require_cloud(cloud)
        if not self.learner:
            raise UcrgError("a check sample is answered without the map.")
        return self.learner


def _map(classes: Array, unsure: Array) -> Json:
    return {"classes": encoded(classes), "unsure": encoded(255 * unsure)}
