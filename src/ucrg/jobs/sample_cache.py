"""A survey's sample on disk, between rounds of questions. Deleting it costs only time."""

from dataclasses import dataclass, fields
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from ucrg.align.answers import KnownPoints
from ucrg.io.atomic import replacing
from ucrg.io.stored import MODEL_FORMAT
from ucrg.labelling.sample import Sample
from ucrg.model.model import Model


@dataclass(frozen=True)
class SampleCache:
    """The file `path` counts only if it was saved with the same `key`."""

    path: Path
    key: str

    def load(self) -> tuple[Model, Sample, KnownPoints] | None:
        try:
            with np.load(self.path) as saved:
                if saved["key"] != self.key:
                    return None
                return (
                    MODEL_FORMAT.load(Model, self.path, saved["model"].tobytes().decode()),
                    Sample(*(saved[field.name] for field in fields(Sample))),
                    KnownPoints(*(saved[f"known_{field.name}"] for field in fields(KnownPoints))),
                )
        except (OSError, ValueError, KeyError, EOFError, BadZipFile):
            return None

    def save(self, model: Model, sample: Sample, known: KnownPoints) -> None:
        text = np.frombuffer(MODEL_FORMAT.text(model).encode(errors="backslashreplace"), np.uint8)
        arrays = vars(sample) | {f"known_{name}": own for name, own in vars(known).items()}
        with replacing(self.path, durable=False) as out:
            np.savez(out, key=self.key, model=text, **arrays)
