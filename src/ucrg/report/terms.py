"""The field's terms, each with a sentence that explains it to a newcomer."""

import re

_TERMS = {
    r"\bm?IoU\b": (
        "A class's IoU is the points that both the map and the truth put in it, in percent of "
        "those that either does. mIoU is its mean over the classes; 100 is perfect."
    ),
    r"\b[Ss]ources?\b": "A source is what one model or tool made of the clouds.",
    r"\bfusion\b": "The fusion is ucrg's map, made from all the sources and labels together.",
    r"\bquery\b": "The query clouds are the scans to be labelled.",
    r"\bcalibration\b": "Calibration plots are the labelled clouds that ucrg learns from.",
    r"\bcoverage\b": "Coverage is the share of a cloud's points for which a source has a class.",
    r"\bunfamiliar\b": "Unfamiliar points have surroundings unlike any that ucrg learnt from.",
    r"\bvoxels?\b": "A voxel is a small cube of space.",
    r"\bgate\b": "The gate weighs each source, class by class, by how right it was on the labels.",
    r"\brefiner\b": "The refiner takes a second look at two classes that are often confused.",
    "τ": (
        "τ sets how sharply the gate favours the better source, β how much a source's overall "
        "score counts, γ the lead at which one decides alone, and λ the caution with rare classes."
    ),
}


def explanations(text: str) -> list[str]:
    """A sentence for each term that `text` uses."""
    return [sentence for term, sentence in _TERMS.items() if re.search(term, text)]
