"""The unit of a cloud's coordinates, from its coordinate reference system."""

from collections.abc import Mapping
from dataclasses import dataclass

METRES_PER = {"metre": 1.0, "foot": 0.3048, "us-survey-foot": 1200 / 3937}

# GeoTIFF keys and codes.
_MODEL, _PROJECTED_CRS, _LINEAR_UNIT, _VERTICAL_CRS, _VERTICAL_UNIT = 1024, 3072, 3076, 4096, 4099
_GEOGRAPHIC_CRS, _GEOGRAPHIC_MODEL = 2048, 2
_UNIT_CODES = dict(zip((9001, 9002, 9003), METRES_PER.values(), strict=True))
_METRES_PER_DEGREE = 111_320.0


@dataclass(frozen=True)
class Units:
    """Metres in one unit of x and y, and of z. For `degrees` the first is only a rough guide."""

    horizontal: float = 1.0
    vertical: float = 1.0
    degrees: bool = False

    @property
    def scale(self) -> tuple[float, float, float]:
        return self.horizontal, self.horizontal, self.vertical

    def __str__(self) -> str:
        named = (name for name, size in METRES_PER.items() if abs(size - self.horizontal) < 1e-9)
        return "degree" if self.degrees else next(named, f"{self.horizontal:g} m")


DEGREES = Units(_METRES_PER_DEGREE, 1.0, degrees=True)


def units_of_records(wkt: str, keys: Mapping[int, int], prefers_wkt: bool) -> Units | None:
    """From a LAS file's WKT and GeoTIFF keys, either of which may be empty."""
    if wkt and (prefers_wkt or not keys):
        return units_of_crs(wkt) or units_of_geokeys(keys)
    return units_of_geokeys(keys) or (units_of_crs(wkt) if wkt else None)


def units_of_crs(definition: str | int) -> Units | None:
    """From WKT or an EPSG code; None if it means nothing. Heights default to the map's unit."""
    import pyproj

    try:
        crs = pyproj.CRS(definition)
    except pyproj.exceptions.CRSError:
        return None
    factors = [axis.unit_conversion_factor for axis in crs.axis_info]
    if not factors:
        return None
    return DEGREES if crs.is_geographic else Units(factors[0], factors[-1])


def units_of_geokeys(keys: Mapping[int, int]) -> Units | None:
    """From GeoTIFF keys. A stated unit overrides that of the EPSG code beside it."""
    projected = _PROJECTED_CRS in keys or _LINEAR_UNIT in keys
    if keys.get(_MODEL) == _GEOGRAPHIC_MODEL or (_GEOGRAPHIC_CRS in keys and not projected):
        return DEGREES

    def factor(unit_key: int, crs_key: int) -> float | None:
        if stated := _UNIT_CODES.get(keys.get(unit_key, 0)):
            return stated
        units = units_of_crs(keys[crs_key]) if crs_key in keys else None
        return units.horizontal if units and not units.degrees else None

    horizontal = factor(_LINEAR_UNIT, _PROJECTED_CRS)
    if horizontal is None:
        return None
    return Units(horizontal, factor(_VERTICAL_UNIT, _VERTICAL_CRS) or horizontal)
