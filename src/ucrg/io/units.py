"""The unit of a cloud's coordinates, from its coordinate reference system (CRS)."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from ucrg.core.arrays import Array
from ucrg.core.axes import turned

if TYPE_CHECKING:
    from pyproj import CRS

METRES_PER = {
    "metre": 1.0,
    "centimetre": 0.01,
    "millimetre": 0.001,
    "kilometre": 1000.0,
    "foot": 0.3048,
    "us-survey-foot": 1200 / 3937,
}
_ABBREVIATED = dict(zip(("m", "cm", "mm", "km", "ft", "us-ft"), METRES_PER, strict=True))
_METRES_PER_DEGREE = 111_320.0

# GeoTIFF keys and codes.
_MODEL, _PROJECTED_MODEL, _GEOGRAPHIC_MODEL, _GEOGRAPHIC_CRS = 1024, 1, 2, 2048
_PROJECTED_CRS, _PROJECTION, _METHOD, _LINEAR_UNIT, _UNIT_SIZE = 3072, 3074, 3075, 3076, 3077
_VERTICAL_CRS, _VERTICAL_UNIT, _USER_DEFINED, _DOUBLES_RECORD = 4096, 4099, 32767, 34736

_WKT_KEYWORD = re.compile(r"([A-Za-z_]\w*)\s*[\[(]|[\])]|\"[^\"]*\"")
_WKT_UNIT_SIZE = re.compile(r'\s*"[^"]*"\s*,\s*(\d*\.?\d+(?:[eE][-+]?\d+)?)\s*[,\])]')
_WKT_MAPS = ("PROJCS", "PROJCRS", "LOCAL_CS")
_WKT_HEIGHTS = ("VERT_CS", "VERTCS", "VERTCRS")


@dataclass(frozen=True)
class Units:
    """Metres in one horizontal and one vertical unit, and which of the file's axes is `up`.

    For `degrees` the first is only a rough guide. `unreadable` marks a CRS whose unit is unknown.
    """

    horizontal: float = 1.0
    vertical: float = 1.0
    degrees: bool = False
    unreadable: bool = False
    up: str = "z"

    @property
    def scale(self) -> tuple[float, float, float]:
        return self.horizontal, self.horizontal, self.vertical

    def in_metres(self, xyz: Array) -> Array:
        """(..., 3) coordinates or offsets of the file, in metres with z up."""
        xyz = turned(xyz, self.up)
        return xyz if self.scale == (1, 1, 1) else xyz * self.scale

    def __str__(self) -> str:
        if self.degrees or self.unreadable:
            return "degree" if self.degrees else "unknown: unreadable CRS"
        named = (name for name, size in METRES_PER.items() if abs(size - self.horizontal) < 1e-9)
        return next(named, f"{self.horizontal:g} m") + f", {self.up} up" * (self.up != "z")


DEGREES = Units(_METRES_PER_DEGREE, 1.0, degrees=True)
UNREADABLE = Units(unreadable=True)


def unit_name(written: str) -> str:
    """As in `METRES_PER`, for a plural, an abbreviation or the US spelling."""
    name = re.sub(r"[ _]", "-", written.lower()).replace("meter", "metre").replace("feet", "foot")
    return _ABBREVIATED.get(name, name.replace("metres", "metre"))


def geokeys(directory: bytes, doubles: bytes) -> dict[int, float]:
    """The numeric GeoTIFF keys, from a LAS file's records 34735 and 34736."""
    entries = np.frombuffer(directory, "<u2", len(directory) // 8 * 4).reshape(-1, 4)[1:].tolist()
    reals = np.frombuffer(doubles, "<f8", len(doubles) // 8).tolist()
    return {
        key: reals[value] if place else value
        for key, place, _, value in entries
        if place == 0 or (place == _DOUBLES_RECORD and value < len(reals))
    }


def units_of_records(wkt: str, keys: Mapping[int, float], prefers_wkt: bool) -> Units | None:
    """From a LAS file's WKT and GeoTIFF keys, either of which may be empty or unreadable."""
    found = [units_of_wkt(wkt), units_of_geokeys(keys)][:: 1 if prefers_wkt else -1]
    return min(filter(None, found), key=lambda units: units.unreadable, default=None)


def units_of_wkt(wkt: str) -> Units | None:
    """None for a placeholder, or a local system with no unit. Heights default to the map's unit."""
    if re.fullmatch(r"(?i)[\W_0]*(unknown|undefined|none|null|n/?a|local)?[\W_]*", wkt):
        return None
    if crs := _crs(wkt):
        return _units_of_crs(crs)
    if units := _units_in_broken_wkt(wkt):
        return units
    return None if wkt.upper().startswith(("LOCAL_CS", "ENGCRS")) else UNREADABLE


def units_of_geokeys(keys: Mapping[int, float]) -> Units | None:
    """A stated unit overrides that of the EPSG code beside it."""
    keys = {key: value for key, value in keys.items() if value}  # Zero is "undefined".
    of_a_map = {_PROJECTED_CRS, _PROJECTION, _METHOD, _LINEAR_UNIT, _UNIT_SIZE}
    projected = keys.keys() & of_a_map or keys.get(_MODEL) == _PROJECTED_MODEL
    if keys.get(_MODEL) == _GEOGRAPHIC_MODEL or (_GEOGRAPHIC_CRS in keys and not projected):
        return DEGREES

    horizontal = _unit_size(keys.get(_LINEAR_UNIT))
    if not horizontal and 0 < keys.get(_UNIT_SIZE, 0) < np.inf:
        horizontal = keys[_UNIT_SIZE]
    if not horizontal and (crs := _crs(int(keys.get(_PROJECTED_CRS, 0)))):
        if crs.is_geographic:
            return None  # The keys contradict each other, so the coordinates decide.
        horizontal = crs.axis_info[0].unit_conversion_factor
    if not horizontal:
        unknown_code = keys.get(_PROJECTED_CRS, _USER_DEFINED) != _USER_DEFINED
        return UNREADABLE if unknown_code or keys.get(_LINEAR_UNIT) == _USER_DEFINED else None

    # GeoTIFF 1.0 has 5001 to 5106 for datums with no unit, and EPSG has other systems there.
    vertical = _unit_size(keys.get(_VERTICAL_UNIT))
    if not vertical and (crs := _crs(int(keys.get(_VERTICAL_CRS, 0)))) and crs.is_vertical:
        vertical = crs.axis_info[-1].unit_conversion_factor
    return Units(horizontal, vertical or horizontal)


def _crs(definition: str | int) -> "CRS | None":
    if not definition:
        return None
    import pyproj

    try:
        return pyproj.CRS(definition)
    except pyproj.exceptions.CRSError:
        return None


def _units_of_crs(crs: "CRS") -> Units | None:
    if not (factors := [axis.unit_conversion_factor for axis in crs.axis_info]):
        return None
    if crs.is_geographic:
        return DEGREES
    return Units(factors[0], factors[-1]) if min(factors) > 0 else UNREADABLE


@cache
def _unit_size(code: float | None) -> float | None:
    """Metres in the unit of length with this EPSG code."""
    if not code:
        return None
    from pyproj.database import get_units_map

    units = get_units_map("EPSG", "linear").values()
    return next((unit.conv_factor for unit in units if int(unit.code) == code), None)


def _units_in_broken_wkt(wkt: str) -> Units | None:
    """If the map's own unit is still there, and that of any heights. Brackets may be misplaced."""
    inside: list[str] = []
    maps, heights = set(), set()
    for token in _WKT_KEYWORD.finditer(wkt):
        if keyword := (token[1] or "").upper():
            size = _WKT_UNIT_SIZE.match(wkt, token.end())
            owner = next((k for k in reversed(inside) if k != "AXIS"), None)
            if keyword in ("UNIT", "LENGTHUNIT") and size and float(size[1]):
                if owner in _WKT_MAPS:
                    maps.add(float(size[1]))
                elif owner in _WKT_HEIGHTS:
                    heights.add(float(size[1]))
            inside.append(keyword)
        elif token[0] in "])":
            inside = inside[:-1]
    has_heights = re.search("VERT|COMPD|COMPOUND", wkt.upper()) is not None
    if len(maps) != 1 or len(heights) != has_heights:
        return None
    horizontal, vertical = *maps, *(heights or maps)
    is_length = any(abs(horizontal / size - 1) < 1e-3 for size in METRES_PER.values())
    return Units(horizontal, vertical) if is_length else None  # Else a stray angle, perhaps.
