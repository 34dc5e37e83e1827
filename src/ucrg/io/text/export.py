"""New text files, laid out so that PDAL reads them."""

from typing import BinaryIO

from ucrg.io.base import Batches
from ucrg.io.records import Fields, filled
from ucrg.io.text.dialect import Dialect
from ucrg.io.text.lines import write_records


def write_text_cloud(
    out: BinaryIO, suffix: str, count: int, fields: Fields, batches: Batches
) -> None:
    """A line of names, and a line for each point."""
    dialect = Dialect({".csv": ",", ".tsv": "\t"}.get(suffix, " "))
    out.write(dialect.separator.join(fields).encode() + dialect.newline)
    for chunk, values in batches:
        write_records(out, filled(chunk, values, fields, "="), dialect)


def write_pts(out: BinaryIO, count: int, fields: Fields, standard: int, batches: Batches) -> None:
    """A count, and a line for each point.

    PTS has 3, 4 or 7 `standard` columns, and PDAL refuses any more that follow a space. So the
    others follow tabs, which it reads past.
    """
    out.write(b"%d\n" % count)
    for chunk, values in batches:
        write_records(out, filled(chunk, values, fields, "="), Dialect("\t"), spaced=standard)
