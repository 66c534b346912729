"""Read Parquet, whole or in batches."""

from collections.abc import Iterator
from typing import IO

import numpy as np
import polars as pl

from polytomy.io import limits
from polytomy.io.archives import damage_reported
from polytomy.io.frames import simplified
from polytomy.io.table import Table
from polytomy.progress import Progress


def read_parquet(file: IO[bytes], batch_cells: int | None, progress: Progress) -> Iterator[Table]:
    """At least one batch of about ``batch_cells`` cells; with None, one of all the rows."""
    with damage_reported("Parquet"):
        scan = pl.scan_parquet(file)
        width = len(scan.collect_schema())
        limits.check_columns(width)
        total = scan.select(pl.len()).collect().item()
        if batch_cells is None:
            limits.check_cells(total * width, limits.PARQUET_CELLS)
    step = max(1, total if batch_cells is None else batch_cells // max(1, width))
    for start in range(0, max(1, total), step):
        with damage_reported("Parquet"):
            frame = simplified(scan.slice(start, step).collect())
        progress(min(1.0, (start + step) / max(1, total)))
        yield Table(frame, lines=np.arange(start, start + frame.height) + 1)
