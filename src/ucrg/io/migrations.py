"""From each format version of a saved file to the next. A step works on the parsed JSON."""

from typing import Any

import numpy as np

Content = dict[str, Any]


def model_from_version_1(model: Content) -> Content:
    unknown = {"fields": None, "smoothness": None, "groups": None}
    sources = {name: reading | unknown for name, reading in model["sources"].items()}
    fusion = model["fusion"] | {"suspected": []}
    if fusion["fuser"]["kind"] == "auto":
        fusion["fuser"] = _auto_from_version_1(fusion["fuser"], list(sources))
    return model | {
        "features_version": 1,
        "sources": sources,
        "trained_sources": {},
        "fusion": fusion,
    }


def _auto_from_version_1(auto: Content, sources: list[str]) -> Content:
    """Its gates become one table, and its correction two members that must agree."""
    weights = np.mean([_gate_weights(auto["reliability"], own) for own in auto["settings"]], axis=0)
    scales, correction, evidence = auto["scales"], auto["correction"], auto["evidence"]
    new = dict.fromkeys(("scales", "from_plots", "from_answers", "held_out")) | {
        "kind": "auto",
        "familiar": [],
        "class_count": weights.shape[1],
        "groups": [[[c] for c in range(weights.shape[1])]] * len(weights),
        "base": {"kind": "table", "reliability": auto["reliability"], "table": weights},
        "smoothing": auto["smoothing"],
        "sharpness": auto["sharpness"],
    }
    if scales:
        kept = {key: scales[key] for key in ("voxel", "shape_levels")}
        new["scales"] = kept | {"texture": False, "attributes": []}
    if correction:
        blank = dict.fromkeys(("trees", "kernel", "linear")) | {"first": 0, "offset": 1}
        weight = auto["share"] / 2
        members = [blank | {key: correction[key], "weight": weight} for key in ("linear", "trees")]
        new["from_plots"] = {
            "members": members,
            "seen": correction["seen"],
            "needs_agreement": True,
        }
        rows = list(range(min(correction["trees"]["inputs"], 1 << 16)))
        new["familiar"] = [{"rows": rows, "whitener": correction["whitener"]}]
    if evidence and evidence["held_out"] == "plots":
        new["held_out"] = {
            "best_source": sources[evidence["best_source"] % len(sources)],
            "source": 100 * evidence["source"],
            "smoothed": 100 * evidence["smoothed"],
            "auto": 100 * evidence["corrected"],
            "by_plot": [],
        }
    return new


def _gate_weights(reliability: Content, setting: Content) -> Any:
    """Eq. 13 to 22, as version 1 had them."""
    iou, n = np.array(reliability["by_class"], float), np.array(reliability["support"], float)
    overall = (iou.sum(axis=1) / np.maximum((n > 0).sum(axis=1), 1))[:, None]
    own = (1 - setting["global_share"]) * n / np.where(n > 0, n + setting["shrinkage"], 1)
    u = own * iou + (1 - own) * overall
    soft = np.exp((u - u.max(axis=0)) / setting["temperature"])
    gap = np.ptp(np.sort(u, axis=0)[-2:], axis=0)
    is_hard = (gap >= setting["gap_threshold"]) & (setting["gap_threshold"] > 0)
    return np.where(is_hard, u == u.max(axis=0), soft / soft.sum(axis=0))


def source_from_version_1(source: Content) -> Content:
    """It did not keep its label codes, so any of them may be one of its classes."""
    return source | {"features_version": 1, "noise_codes": []}
