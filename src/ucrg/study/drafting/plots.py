"""Which clouds have labels that can be taken for the truth, and which only a vendor's classes."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from ucrg.align.reference import count_codes
from ucrg.align.scan import Scan
from ucrg.core.errors import UcrgError, listing
from ucrg.core.names import STANDARD_FIELD, find
from ucrg.study.drafting.clouds import PLOT_FOLDERS, Cloud, first_codes
from ucrg.study.drafting.sample import CloudSample

_OWN_FIELDS = ("label", "labels", "class", "semantic_seg", "semantic", "gt")
_MOST_UNNAMED_CODES = 32  # A fourth column with more is intensity.
_BAND_OVERLAP = 0.5  # Metres, for the difference between the vendor's terrain and ours.
_LOOKED_AT = 20


@dataclass(frozen=True)
class Plot:
    cloud: Cloud
    field: str
    codes: Counter[int]


@dataclass
class Roles:
    """`notes` tell the user which labels are used for what."""

    plots: list[Plot] = field(default_factory=list)
    query: list[Cloud] = field(default_factory=list)
    score_query: bool = False
    has_asprs_codes: bool = False
    notes: list[str] = field(default_factory=list)


def assign_roles(
    named: Sequence[Cloud], found: Sequence[Cloud], query: Sequence[Cloud], has_models: bool
) -> Roles:
    """The `named` plots, or those of the clouds `found` that have labels, calibrate.

    A delivery's `classification` is mostly automatic, and nothing in the file says so. It counts
    only where there is a sign that it is the truth: a folder for plots, or models to be judged.
    """
    vendor, roles = _VendorTest(), Roles(query=[*query])
    if named:
        roles.plots = _named_plots(named)
        roles.query = roles.query or [*found]
    else:
        for cloud in found:
            folder = cloud.path.parent.name.lower()
            is_stated = folder in PLOT_FOLDERS and folder != "plots"
            may_be_truth = has_models or folder in PLOT_FOLDERS
            plot = _labels_in(cloud, is_stated or (may_be_truth and not vendor.suspects(cloud)))
            roles.plots += [plot] if plot else []
        roles.plots = [plot for plot in roles.plots if plot.field == roles.plots[0].field]
        if not query and len(roles.plots) == len(found):
            roles.plots = roles.plots[: len(found) > 1]
        taken = {plot.cloud for plot in roles.plots}
        roles.query = roles.query or [cloud for cloud in found if cloud not in taken]
    (_note_use if roles.plots else _note_disuse)(roles, vendor)
    return roles


def _named_plots(clouds: Sequence[Cloud]) -> list[Plot]:
    """Those with two classes come first. One with a single class is a plot all the same."""
    found = {cloud: _labels_in(cloud, with_standard=True) for cloud in clouds}
    if not (plots := [plot for plot in found.values() if plot]):
        raise Scan.open(clouds[0].path).file.fault(
            f"it has no labels of two classes in any of the fields {STANDARD_FIELD}, "
            f"{listing(_OWN_FIELDS)}. Name labelled plots with --calibration, and others with "
            "--query."
        )
    return plots + [Plot(c, plots[0].field, Counter()) for c, plot in found.items() if not plot]


def _note_use(roles: Roles, vendor: "_VendorTest") -> None:
    first = roles.plots[0]
    is_standard = bool(find(STANDARD_FIELD, [first.field]))
    roles.has_asprs_codes = is_standard and vendor.suspects(first.cloud)
    doubt = "It looks like a vendor's automatic classes. " * roles.has_asprs_codes
    roles.notes.append(
        f"The field '{first.field}' of {_names([plot.cloud for plot in roles.plots])} is taken "
        f"for the truth, and learnt from. {doubt}If nobody has checked it, move those clouds "
        "from calibration to query."
    )
    suspect = (
        is_standard
        and not roles.has_asprs_codes
        and next(filter(vendor.suspects, roles.query), None)
    )
    roles.score_query = not suspect
    if suspect:
        roles.notes.append(
            f"The map will not be scored, since '{first.field}' in {suspect.path.name} looks like "
            "a vendor's automatic classes. If it is the truth, set score_query = true."
        )
    elif roles.query:
        roles.notes.append(
            f"The map will be scored against '{first.field}' in any query cloud that has labels "
            "there. If those are not the truth, set score_query = false."
        )


def _note_disuse(roles: Roles, vendor: "_VendorTest") -> None:
    for cloud in roles.query[:_LOOKED_AT]:
        if (scan := cloud.scan) and (varied := _varied_fields(scan)):
            codes = listing((f"{code:g}" for code in sorted(first_codes(scan.file, varied[0]))), 12)
            why = ", since that is often a vendor's automatic work" * (varied[0] not in _own(scan))
            roles.notes.append(
                f"The field '{varied[0]}' of {cloud.path.name} holds classes ({codes}). They are "
                f"neither learnt from nor scored against{why}. If they are the truth, draft again "
                "with --calibration and those clouds."
            )
            return


def _varied_fields(scan: Scan) -> list[str]:
    fields = [*_own(scan), *filter(None, [find(STANDARD_FIELD, scan.file.fields)])]
    with suppress(UcrgError):
        return [f for f in fields if 1 < len(first_codes(scan.file, f)) <= _MOST_UNNAMED_CODES]
    return []


def _names(clouds: Sequence[Cloud]) -> str:
    return listing((cloud.path.name for cloud in clouds), 4)


def _own(scan: Scan) -> list[str]:
    """The fields for labels that no scanner or vendor writes."""
    named = (find(name, scan.file.fields) for name in _OWN_FIELDS)
    return [*filter(None, named), *scan.file.tables.get("", ())[3:4]]


def _labels_in(cloud: Cloud, with_standard: bool) -> Plot | None:
    if not (scan := cloud.scan):
        return None
    standard = with_standard and find(STANDARD_FIELD, scan.file.fields)
    with suppress(UcrgError):
        for name in (*_own(scan), *([standard] if standard else [])):
            codes = count_codes(scan.file, name) or Counter()
            if len(codes) > 1 and not (name.isdecimal() and len(codes) > _MOST_UNNAMED_CODES):
                return Plot(cloud, name, codes)
    return None


class _VendorTest:
    """A vendor's classes are ASPRS codes: 2 is ground, and 3, 4 and 5 are bands of height."""

    def __init__(self) -> None:
        self._known: dict[tuple[Path, frozenset[float]], bool] = {}

    def suspects(self, cloud: Cloud) -> bool:
        """Clouds of one folder that begin with the same codes are judged by the first of them."""
        scan = cloud.scan
        if not (scan and cloud.count and (name := find(STANDARD_FIELD, scan.file.fields))):
            return False
        with suppress(UcrgError):
            codes = first_codes(scan.file, name)
            key = cloud.path.parent if len(codes) > 1 else cloud.path, codes
            if key not in self._known:
                self._known[key] = self._judge(CloudSample(scan), name)
            return self._known[key]
        return False

    @staticmethod
    def _judge(sample: CloudSample, name: str) -> bool:
        codes = sample.column(name)
        if not 0 < (codes == 2).sum() < len(codes):
            return False
        if sample.heights is None:
            return True
        layers = sample.layers(codes)
        bands = [layers[code] for code in (3, 4, 5) if code in layers]
        return layers[2].is_ground and not any(
            lower.high > upper.low + _BAND_OVERLAP for lower, upper in pairwise(bands)
        )
