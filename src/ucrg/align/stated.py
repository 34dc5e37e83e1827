"""What a study says about its clouds' coordinates: the keys `unit` and `up`."""

import glob
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ucrg.io.units import METRES_PER, Units

ByFile = str | Mapping[str, str] | None
"""One value for all clouds, or a table from file patterns to values."""


@dataclass(frozen=True)
class StatedUnits:
    unit: ByFile = None
    up: ByFile = None

    def units_of(self, cloud: Path) -> Units | None:
        name = _entry(self.unit, cloud)[1]
        return Units(METRES_PER[name], METRES_PER[name]) if name else None

    def up_of(self, cloud: Path) -> str | None:
        return _entry(self.up, cloud)[1]

    def for_copy_of(self, cloud: Path) -> "StatedUnits":
        """What is said of `cloud`, for a copy with any name."""
        return StatedUnits(_entry(self.unit, cloud)[1], self.up_of(cloud))

    def is_trusted(self, cloud: Path) -> bool:
        """Whether the unit is taken without a check of size: it is metres, or set for this file."""
        pattern, name = _entry(self.unit, cloud)
        return name == "metre" or (pattern.endswith(cloud.name) and not glob.has_magic(pattern))


def _entry(setting: ByFile, cloud: Path) -> tuple[str, str | None]:
    """The first pattern, and its value, to match the end of the cloud's path or a folder's."""
    if not isinstance(setting, Mapping):
        return "*", setting
    paths = cloud.absolute(), *cloud.absolute().parents
    for written, value in setting.items():
        pattern = re.sub(r"^(\.\.?(/|$))+|\*\*/", "", written.replace("\\", "/")) or "*"
        if written == cloud.name or any(path.match(pattern) for path in paths):
            return pattern, value
    return "*", None
