"""From each format version of a saved file to the next. A step works on the parsed JSON."""

from typing import Any

Content = dict[str, Any]


def model_from_version_1(model: Content) -> Content:
    unknown = {"fields": None, "smoothness": None}
    sources = {name: reading | unknown for name, reading in model["sources"].items()}
    fusion = model["fusion"] | {"suspected": []}
    return model | {
        "features_version": 1,
        "sources": sources,
        "trained_sources": {},
        "fusion": fusion,
    }


def source_from_version_1(source: Content) -> Content:
    """It did not keep its label codes, so any of them may be one of its classes."""
    return source | {"features_version": 1, "noise_codes": []}
