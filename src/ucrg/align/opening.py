"""Opening a cloud's sources, and settling how their numbers are read."""

from collections.abc import Mapping, Sequence

import numpy as np

from ucrg.align.aligned import SourceFile
from ucrg.align.decoder import Decoder, infer_reading
from ucrg.align.fields.fitted import naming_lost_columns
from ucrg.align.fields.layout import Layout, find_layout
from ucrg.align.inputs import CloudInput, SourceInput
from ucrg.align.reference import find_label_field
from ucrg.align.scan import Scan
from ucrg.align.spec import SourceSpec
from ucrg.core.arrays import Array
from ucrg.core.errors import UcrgError, listing
from ucrg.core.names import find
from ucrg.core.reading import Reading
from ucrg.io.base import PointFile
from ucrg.io.formats import open_points
from ucrg.io.paths import identity


def infer_readings(clouds: Sequence[CloudInput]) -> dict[str, Reading]:
    """How to read each source, from its files for all of these clouds."""
    scans = [(cloud, cloud.scan()) for cloud in clouds]
    return {
        name: infer_reading([open_layout(*own, name) for own in scans], source.spec, source.legend)
        for name, source in clouds[0].sources.items()
    }


def open_sources(
    cloud: CloudInput, scan: Scan, readings: Mapping[str, Reading]
) -> dict[str, SourceFile]:
    """In the order of `readings`."""
    files = {}
    for name, reading in readings.items():
        source, layout = cloud.sources[name], open_layout(cloud, scan, name, reading)
        decoder = Decoder(layout, reading, source.spec, source.legend)
        files[name] = SourceFile(decoder, _offset(source), source.spec.check_order)
    return files


def open_layout(cloud: CloudInput, scan: Scan, name: str, fitted: Reading | None = None) -> Layout:
    """With how the source was `fitted`, a fault names any columns that it has lost."""
    source = cloud.sources[name]
    file = source.opened or _open_source(cloud, scan, name)
    with naming_lost_columns(file, fitted):
        layout = find_layout(file, _with_trained_classes(name, source), source.legend)
    labels = cloud.label_field and find_label_field(scan.file, cloud.label_field.name)
    if file is scan.file and labels in layout.fields:
        raise scan.file.fault(
            f"source '{name}' reads '{labels}' of the cloud itself, which is the reference. Give "
            "the source a path, or another label_field."
        )
    return layout


def _open_source(cloud: CloudInput, scan: Scan, name: str) -> PointFile:
    if (path := cloud.sources[name].path) is None:
        raise scan.file.fault(f"sources.{name}.files has no entry for this cloud. Add one.")
    if not path.is_file():
        raise scan.file.fault(
            f"source '{name}' has no file {path}. Run that model on this cloud, or mend "
            f"the path in [sources.{name}]."
        )
    return scan.file if identity(path) == identity(cloud.path) else open_points(path)


def _with_trained_classes(name: str, source: SourceInput) -> SourceSpec:
    """A prediction's columns go by its model's classes; in order, if all of them were renamed."""
    note, spec, known = source.provenance, source.spec, source.legend.names
    if note is None or note.classes == known or spec.classes:
        return spec
    strange = [own for own in note.classes if not find(own, known)]
    if len(strange) == len(note.classes) == len(known):
        return spec
    if strange:
        raise UcrgError(
            f"{source.path}: source '{name}' was trained on the classes {listing(note.classes)}, "
            f"and the study has no '{strange[0]}'. Say what each of its columns means with classes."
        )
    return spec.updated(classes={str(column): own for column, own in enumerate(note.classes)})


def _offset(source: SourceInput) -> Array | None:
    if source.offset_file is None:
        return None if source.spec.offset is None else np.array(source.spec.offset)
    file = open_points(source.offset_file)
    values = file.sample(list(file.fields)).ravel()
    if len(values) != 3:
        raise file.fault(f"it holds {len(values)} numbers, expected an offset: x, y and z.")
    return values
