"""A source's `path`, with {name} and {folder} filled in for a cloud."""

import os
import re
from pathlib import Path

from ucrg.study.paths import resolve


def spellings(cloud: Path, template: str) -> list[str]:
    """What {name} can stand for, the cloud's own name first.

    Some tools turn hyphens and spaces into underscores. SegmentAnyTree, known by its folder or its
    ending, also drops a leading number.
    """
    names = [cloud.stem, cloud.stem.removesuffix(".copc"), cloud.stem.replace("-", "_")]
    names += [re.sub("[- ]", "_", name) for name in names]
    if "final_results" in template or "{name}_out." in template:
        names += [re.sub(r"^\d*_", "", name) for name in names]
    return list(dict.fromkeys(filter(None, names)))


def filled(template: str, cloud: Path, base: Path) -> Path:
    """The first reading of `template` that exists, from the folder `base`."""
    folders = (cloud.absolute().parent.name, relative(cloud.parent, base))
    paths = [
        resolve(base, template.replace("{folder}", folder).replace("{name}", name))
        for name in spellings(cloud, template)
        for folder in dict.fromkeys(folders)
    ]
    return next((path for path in paths if path.exists()), paths[0])


def relative(path: Path, base: Path) -> str:
    """`path` from `base`; or in full, if they are on different Windows drives."""
    try:
        return os.path.relpath(path, base)
    except ValueError:
        return os.fspath(path.absolute())
