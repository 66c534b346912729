"""What ``mlogit`` and ``ologit`` do before and after the fit: read the data, and warn."""

import warnings
from dataclasses import replace
from typing import Any

import narwhals as nw

from polytomy.errors import DataWarning, InputError, SeparationWarning
from polytomy.inference.data.columns import Place, frame_row, open_frame, require_column
from polytomy.inference.data.files import open_table, respelled, typed_frame
from polytomy.inference.formulas.formula import Formula, parse_formula
from polytomy.inference.formulas.tokens import names_in
from polytomy.inference.options import Options
from polytomy.inference.output.notes import data_notes, separation_note
from polytomy.inference.solving.estimation import Estimates
from polytomy.report.text import printable


def warn_of(fit: Estimates) -> None:
    """Point at the line that called the entry point."""
    for note in data_notes(fit):
        warnings.warn(printable(note), DataWarning, stacklevel=3)
    if fit.divergence is not None:
        warnings.warn(printable(separation_note(fit)), SeparationWarning, stacklevel=3)


def read_data(
    text: str, data: Any, options: Options, caller: str
) -> "tuple[Formula, nw.DataFrame[Any], Place]":
    """The formula, and the columns that it and the options need."""
    if not isinstance(text, str):
        raise InputError(f"The formula comes first, as text: {caller}('y ~ a + b', data).")
    domain = [options.subpopulation] if isinstance(options.subpopulation, str) else []
    reserved = options.columns
    table = open_table(data)
    if table is None:
        frame = open_frame(data)
        return parse_formula(text, frame.columns, reserved + domain), frame, frame_row
    in_domain = domain if set(domain) <= set(table.columns) else [*domain, *names_in(domain[0])]
    table = respelled(
        table, [*names_in(text), *reserved, *in_domain, *map(str, options.base or ())]
    )
    formula = parse_formula(text, table.columns, reserved + domain)
    formula = replace(formula, variable_labels=table.variable_labels)
    for name in reserved:
        require_column(name, table.columns)
    labels = [formula.outcome, *formula.marked, *options.label_columns]
    needed = [*labels, *formula.variables, *reserved, *in_domain]
    frame = open_frame(typed_frame(table, needed, labels))
    # The result keeps the line numbers, but none of the file's cells.
    return formula, frame, replace(table, frame=table.frame.clear()).place
