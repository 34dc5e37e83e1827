"""The fitted model: what `ucrg.fit` returns and model.json holds."""

from pathlib import Path
from typing import Self

from pydantic import model_validator

from ucrg.align.declared import Declared
from ucrg.align.order.arrays import check_row_order
from ucrg.core.arrays import Array
from ucrg.core.decision import Decision
from ucrg.core.errors import UcrgError, listing
from ucrg.core.groups import Groups, are_valid
from ucrg.core.legend import Legend
from ucrg.core.points import Points
from ucrg.core.reading import Reading
from ucrg.core.record import Record
from ucrg.fusion.explaining import own_columns
from ucrg.fusion.explanation import Explanation
from ucrg.fusion.fusion import Fusion
from ucrg.io.atomic import write_text
from ucrg.io.paths import AnyPath
from ucrg.io.stored import MODEL_FORMAT
from ucrg.model.classes import Classes
from ucrg.model.given import Fields, Given, PerPoint, Scores, Where


class Model(Record):
    """A frozen fuser, with the names of the sources and classes that it was fitted for.

    Attributes:
        sources: How each source's numbers are read, in the order of the weights' rows.
        classes: The class names; "0", "1", ... if it was fitted on arrays without them.
        codes: Each class's label codes, if a study or `fit` stated them.
        trained_sources: The SHA-256 of the file of each source that the study names as a model.
        declared: What `fit` was told of each `ucrg.Source`, which need not be said again.
    """

    sources: dict[str, Reading]
    classes: tuple[str, ...]
    codes: tuple[tuple[int, ...], ...] | None = None
    trained_sources: dict[str, str] = {}
    declared: dict[str, Declared] = {}
    fusion: Fusion

    @model_validator(mode="after")
    def _names_fit(self) -> Self:
        if self.fusion.fuser.shape != (len(self.sources), len(self.classes)):
            raise ValueError("the fuser is for other sources or classes")
        if not all(
            are_valid(r.groups, len(self.classes)) for r in self.sources.values() if r.groups
        ):
            raise ValueError("a source's groups are not of these classes")
        if not self.declared.keys() <= self.sources.keys():
            raise ValueError("a declared source does not exist")
        return self

    @property
    def method(self) -> str:
        return self.fusion.method

    @property
    def reliability(self) -> Array | None:
        """(sources, classes) each source's IoU on the calibration plots, from 0 to 1."""
        measured = self.fusion.fuser.explain(tuple(self.sources)).measured
        return (
            own_columns(measured.by_class, tuple(self.sources), self.partial) if measured else None
        )

    @property
    def weights(self) -> Array | None:
        """(sources, classes) with columns that sum to 1; None for `knora`, or with no source.

        Here and in `reliability`, a partial source has NaN for the classes that it merges or lacks.
        """
        weights = self.fusion.fuser.explain(tuple(self.sources)).weights
        return None if weights is None else own_columns(weights, tuple(self.sources), self.partial)

    @property
    def partial(self) -> dict[str, Groups]:
        """The sources that merge or lack some classes, each with its own as class indices."""
        stated = {name: reading.groups for name, reading in self.sources.items() if reading.groups}
        return {name: groups for name, groups in stated.items() if len(groups) < len(self.classes)}

    def predict(
        self,
        scores: Scores = None,
        xyz: Where = None,
        height: PerPoint = None,
        *,
        fields: Fields = None,
        check_order: bool = True,
    ) -> Array:
        """(N,) uint8 class indices for one cloud; 255 where every source abstains.

        Args:
            scores: Each source's (N, K) scores or (N,) labels, of the kind it was fitted on. Those
                that are fields of the cloud can be left out.
            xyz: (N, 3) coordinates in metres, or a `laspy.LasData`. Needed if they were given to
                `fit` and it used them.
            height: (N,) metres above ground, or a field's name. By default it is computed.
            fields: Intensity, returns and colour, as for `fit`.
            check_order: Refuse scores whose rows are plainly not in the order of `xyz`.
        """
        return self.fusion.label(self.read(Given.one(scores, xyz, height, fields), check_order))

    def decide(
        self,
        scores: Scores = None,
        xyz: Where = None,
        height: PerPoint = None,
        *,
        fields: Fields = None,
        check_order: bool = True,
    ) -> Decision:
        """As `predict`, with each point's confidence and fused scores, and the classes' names."""
        points = self.read(Given.one(scores, xyz, height, fields), check_order)
        return self.fusion.decide(points).named(self.classes, self.codes)

    def read(self, given: Given, check_order: bool) -> Points:
        """A caller's cloud, with its sources read as they were at fitting."""
        given, fusion = given.declaring(self.declared), self.fusion
        points = given.points(Classes(self.classes, self.codes), self.sources, fusion.fields)
        if fusion.needs_height:
            given.require_metric(points, voxel=fusion.voxel)
        if check_order:
            check_row_order(points, given.by_row(self.sources))
        return points

    def explain(self) -> Explanation:
        """What was fitted, and why."""
        return self.fusion.explain(tuple(self.sources), self.classes, self.partial)

    def save(self, path: AnyPath, *, overwrite: bool = False) -> None:
        """Write the model as JSON. It replaces only another model, unless told to `overwrite`."""
        path = Path(path)
        if not overwrite and path.is_file() and path.stat().st_size:
            try:
                load(path)
            except UcrgError:
                raise UcrgError(
                    f"{path}: it exists, and is no model. Choose another name, or pass "
                    "overwrite=True to replace it."
                ) from None
        write_text(path, MODEL_FORMAT.text(self))

    def mismatch(self, sources: tuple[str, ...], legend: Legend) -> str | None:
        """Why this model cannot label a study with these sources and classes, if it cannot."""
        if {*sources} != {*self.sources}:
            fitted = f"the sources {listing(self.sources)}" if self.sources else "no source"
            return f"{fitted}, but the study has {listing(sources)}"
        unnamed = self.classes == tuple(map(str, range(len(legend))))
        if self.classes != legend.names and not unnamed:
            return f"the classes {listing(self.classes)}, but the study has {listing(legend.names)}"
        for (name, stated), own in zip(legend.classes.items(), self.codes or (), strict=False):
            if {*stated} != {*own}:
                return f"classes with {name} = {list(own)}, but the study has {list(stated)}"
        return None

    def __repr__(self) -> str:
        return f"<ucrg model '{self.method}': {listing(self.sources)} -> {listing(self.classes)}>"

    __str__ = __repr__

    def _repr_html_(self) -> str:
        from ucrg.report.page import explanation_html

        return explanation_html(self.explain())


def load(path: AnyPath) -> Model:
    """Read a saved model. It holds names and numbers only, so loading it runs no code."""
    return MODEL_FORMAT.load(Model, Path(path))
