"""``--costs`` and ``--min-confidence``, which fit stores and predict and evaluate may replace."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from polytomy.cli.options.common import option
from polytomy.cli.output.console import print_notices
from polytomy.errors import InputError

if TYPE_CHECKING:
    from polytomy.preprocessing.cost_table import LabelledCosts

_PANEL = "Decisions"

Costs = Annotated[
    Path | None,
    option(
        _PANEL,
        "Predict the class of least expected cost. FILE has a row for each true class, named in "
        "its first column, and a column for each predicted class.",
        metavar="FILE",
    ),
]
MinConfidence = Annotated[
    float | None, option(_PANEL, "Abstain where no class has this probability.", metavar="P")
]


def check_confidence(least: float | None) -> None:
    if least is not None and not 0 <= least <= 1:
        raise InputError(f"--min-confidence is a probability, from 0 to 1; got {least}.")


def read_costs(path: Path) -> "LabelledCosts":
    """The table in a file of any format, with its labels as they are written."""
    from polytomy.io.cells import as_text
    from polytomy.io.names import quote
    from polytomy.io.options import ReadOptions
    from polytomy.io.reading import read
    from polytomy.preprocessing.cost_table import LAYOUT, from_rows
    from polytomy.preprocessing.numerals import Numerals, common_mark

    try:
        table = read(path)
    except InputError:  # classes that are numbers make a header that looks like data
        table = read(path, ReadOptions(header=1))
    print_notices(table.notices)
    labels, *columns = table.frame
    if labels.null_count():
        blank = table.place(labels.is_null().arg_true()[0])
        raise InputError(f"{table.name}: the first column names no class on {blank}. {LAYOUT}")
    numerals = {cells.name: Numerals(cells, None, truth=False) for cells in columns}
    mark, costs = common_mark(numerals, {}), []
    for name, cells in numerals.items():
        spelling = cells.spelling(table, mark, None)
        values = cells.values(spelling.decimal, spelling.unit).fill_nan(None)
        if len(unread := (values.is_null() & cells.cells.is_not_null()).arg_true()):
            raise InputError(
                f"{table.name}: the cost {quote(cells.cells[unread[0]])} in column {quote(name)} "
                f"on {table.place(unread[0])} is not a finite number. {LAYOUT}"
            )
        costs.append(values.to_list())
    rows = [[column[row] for column in costs] for row in range(table.n_rows)]
    return from_rows(as_text(labels).to_list(), list(numerals), rows)
