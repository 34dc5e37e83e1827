"""Refitting in the background. Requests read the latest snapshot, and never wait for a fit."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from threading import Condition, Thread

import numpy as np

from ucrg.align.answers import Answers
from ucrg.app.answer_file import Answer, AnswerFile, Place
from ucrg.app.faults import described
from ucrg.app.maps import Maps
from ucrg.app.surroundings import DECIMALS, Surroundings
from ucrg.core.arrays import NO_CLASS, Array
from ucrg.jobs.questions import Questions
from ucrg.labelling.learning import Learning

_PICKED = 12  # Questions from one fit. More than are answered before the next.
_LAST = 25  # Answers, whose effect on the map gives the stop hint.
_HEAD_START = 0.08  # Seconds in which the browser has the cores, to draw the next question.
_LISTED = 500  # Answers from other files.
_REVIEW_AT_REST = 2  # Seconds without an answer.
_REVIEW_AFTER = 10  # Answers, however fast they come.


@dataclass(frozen=True)
class Snapshot:
    """One fit.

    Attributes:
        picked: The points to ask about next.
        counts: Of the answers in files that the page does not write, by class.
        others: The latest of those answers, and the doubted ones. There may be millions.
        seconds: How long it took.
    """

    version: int
    learning: Learning
    picked: Sequence[Place]
    counts: Counter[Answer]
    others: Mapping[Place, Answer]
    seconds: float
    hint: str = ""
    doubted: Mapping[Place, Answer] = field(default_factory=dict)


class Learner:
    """Only its own thread touches the `questions`. The page writes to the `files`."""

    def __init__(
        self, questions: Questions, surroundings: Surroundings, files: Sequence[AnswerFile]
    ) -> None:
        self._questions, self._files = questions, files
        self._seen: set[Place] = set()
        self.maps = Maps(surroundings, questions.start)
        self.snapshot, self.fault = self._snapshot(0, time.perf_counter()), ""
        self._changed, self._closed = Condition(), False
        self._wanted = self._done = self._reviewed = 0
        self._thread = Thread(target=self._work, daemon=True)
        self._thread.start()

    @property
    def is_fitting(self) -> bool:
        return self._done < self._wanted

    def refit(self) -> None:
        with self._changed:
            self._wanted += 1
            self._changed.notify_all()

    def wait(self) -> None:
        """Until every answer so far is in the snapshot."""
        with self._changed:
            wanted = self._wanted
            self._changed.wait_for(lambda: self._closed or self._done >= wanted)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        self._thread.join()

    def _work(self) -> None:
        while not self._closed:
            wanted = self._wanted
            try:
                if wanted > self._done:
                    self._fit()
                    self.fault = ""
                self._finished(wanted)
                if self._is_review_due or not self._is_woken(_REVIEW_AT_REST):
                    self._review()
            except Exception as error:
                self.fault = described(error)
                self._finished(wanted)
            self._is_woken(None)
            time.sleep(_HEAD_START)

    def _is_woken(self, seconds: float | None) -> bool:
        """Wait for another answer, or the end."""
        with self._changed:
            return self._changed.wait_for(lambda: self._closed or self.is_fitting, seconds)

    def _finished(self, wanted: int) -> None:
        with self._changed:
            self._done = wanted
            self._changed.notify_all()

    @property
    def _is_review_due(self) -> bool:
        return self._done - self._reviewed >= _REVIEW_AFTER

    def _fit(self) -> None:
        began, questions, old = time.perf_counter(), self._questions, self.snapshot
        new = self._outside_sample()
        for own in self.maps.described(new):
            questions.add_described(own.cloud, own.row, own.position, own.xyz, own.features)
        questions.refit()
        fresh = self._snapshot(old.version + 1, began)
        self.snapshot = replace(fresh, hint=old.hint, doubted=old.doubted)
        if new:
            questions.save()

    def _review(self) -> None:
        """The stop hint and the doubts each take further fits, so they come after the map."""
        questions, self._reviewed = self._questions, self._done
        hint = questions.stop_hint(_LAST, questions.change(_LAST))
        self.snapshot = snapshot = replace(self.snapshot, hint=hint)
        answers, doubted = questions.answers, questions.doubted()[:_LISTED]
        others = _listed(answers, doubted[self._is_other(answers)[doubted]]) | {**snapshot.others}
        self.snapshot = replace(snapshot, doubted=_listed(answers, doubted), others=others)

    def _is_other(self, answers: Answers) -> Array:
        own = {file.path.resolve() for file in self._files}
        return np.array([path.resolve() not in own for path in answers.files], bool)[answers.file]

    def _snapshot(self, version: int, began: float) -> Snapshot:
        questions = self._questions
        answers, picked = questions.answers, questions.sample.take(questions.pick(_PICKED))
        others = np.flatnonzero(self._is_other(answers))
        classes, counts = np.unique(answers.classes[others], return_counts=True)
        return Snapshot(
            version,
            questions.learning,
            _places(picked.cloud, picked.position),
            Counter(dict(zip(map(_answer, classes), counts.tolist(), strict=True))),
            _listed(answers, others[-_LISTED:]),
            time.perf_counter() - began,
        )

    def _outside_sample(self) -> list[Place]:
        """The new answers at points whose features are not known yet."""
        sample = self._questions.sample

        def is_sampled(place: Place) -> bool:
            rows = np.flatnonzero(np.abs(sample.position[:, 0] - place.position[0]) < 1e-6)
            return place in _places(sample.cloud[rows], sample.position[rows])

        rows = (row for file in self._files for row in file.rows if row.answer is not None)
        new = [row.place for row in rows if row.place not in self._seen]
        self._seen.update(new)
        return [place for place in new if not is_sampled(place)]


def _places(clouds: Array, position: Array) -> list[Place]:
    pairs = zip(clouds.tolist(), position.round(DECIMALS).tolist(), strict=True)
    return [Place(cloud, tuple(own)) for cloud, own in pairs]


def _answer(index: int) -> Answer:
    return "skip" if index == NO_CLASS else int(index)


def _listed(answers: Answers, chosen: Array) -> dict[Place, Answer]:
    places = _places(answers.cloud[chosen], answers.position[chosen])
    return dict(zip(places, map(_answer, answers.classes[chosen]), strict=True))
