"""What ``polytomy predict`` writes for a saved fit of ``mlogit`` or ``ologit``."""

import warnings
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from polytomy.cli.options.common import Reading, column_names
from polytomy.cli.output.console import print_notices
from polytomy.errors import InputError
from polytomy.inference.paper.saving import LoadedFit
from polytomy.io.folders import read_folder
from polytomy.io.names import quote
from polytomy.models.saved_fit import SavedFit


def predictions(
    saved: SavedFit, data: str, reading: Reading, keep: Sequence[str] | None
) -> Iterator[pl.DataFrame]:
    """A row with a missing value has no prediction."""
    fit, labels = LoadedFit(saved), pl.Series([*map(str, saved.class_order), None])
    notices: dict[str, None] = {}
    for table in read_folder(data, reading.options()):
        with warnings.catch_warnings(record=True, action="always") as caught:
            proba = fit.predict_proba(table, labelled=True)
        notices |= dict.fromkeys(str(warning.message) for warning in caught)
        values = proba.to_numpy()
        best = np.where(np.isnan(values).any(axis=1), values.shape[1], values.argmax(axis=1))
        columns = {"prediction": labels.gather(best)}
        columns |= {f"p_{column.name}": column.fill_nan(None) for column in proba}
        kept = {name: table.frame[name] for name in column_names(keep, table.columns)}
        if twice := kept.keys() & columns.keys():
            raise InputError(
                f"--keep {quote(min(twice))} has the name of a column of the output. "
                "Rename it in the data."
            )
        yield pl.DataFrame(kept | columns)
    print_notices(notices, "warning")
