"""``polytomy fit``."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from polytomy.cli.console import notice, print_json, waiting
from polytomy.cli.large import Large
from polytomy.cli.method import Method
from polytomy.cli.options import (
    Columns,
    Data,
    Json,
    Reading,
    Target,
    check_device,
    check_model_output,
    on_device,
)
from polytomy.cli.training import learn_columns, read_training, saved_model
from polytomy.errors import InputError
from polytomy.report.text import format_table

if TYPE_CHECKING:
    from polytomy.storage.saved import SavedModel

_PERFECT_LOG_LOSS = 1e-3


def fit(
    data: Data,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="MODEL", help="Where to save the model.")
    ],
    method: Method,
    columns: Columns,
    reading: Reading,
    large: Large,
    target: Target = None,
    as_json: Json = False,
) -> None:
    """Fit a classifier to a table, and save it."""
    from polytomy.cli.description import column_table, describe, overview
    from polytomy.io.folders import is_folder
    from polytomy.storage.model_file import write_model

    check_model_output(output, data, reading.labels, method.costs)
    if large.given or is_folder(data):
        from polytomy.cli.large_fit import fit_large

        saved, rows = fit_large(data, target, method, columns, reading, large, output)
    else:
        saved, rows = _fit_in_memory(data, target, method, columns, reading)
    write_model(saved, output)
    figures = rows | describe(saved)
    _doubt_perfection(figures["path"])
    if as_json:
        print_json(figures)
        return
    used = f"{rows['rows']:,}"
    if rows["rows_without_target"]:
        used += f", and {rows['rows_without_target']:,} left out for a missing target"
    print(column_table(figures["columns"]), end="\n\n")
    print(format_table(None, [("Rows", used), *overview(figures), ("Saved to", output)], "<"))


def _doubt_perfection(path: dict[str, Any] | None) -> None:
    """Several columns can give the target away together, where none does alone."""
    if path and path["metric"] == "log_loss" and (path["scores"] < _PERFECT_LOG_LOSS).any():
        notice(
            "Cross-validation finds next to no error. If that is a surprise, look among the "
            "strongest features in `polytomy inspect` for one that is recorded after the outcome."
        )


def _fit_in_memory(
    data: str, target: str | None, method: Method, columns: Columns, reading: Reading
) -> tuple["SavedModel", dict[str, Any]]:
    """The model, and the counts of rows, when the whole table is read at once."""
    from polytomy.cli.counts import case_rows

    check_device(method.device)
    training = read_training(data, target, reading, columns, method.groups)
    if (method.cv or 0) > len(training.y):
        raise InputError(f"--cv {method.cv} asks for more folds than the {len(training.y):,} rows.")
    classifier = method.build(training.y)
    with waiting("Encoding"):
        encoding = learn_columns(training)
        X = encoding.transform(training.table, keep_float32=True)
    y, weights = training.y, training.weights
    if method.uses_folds and (cases := case_rows(training, X)) is not None:
        X, y, weights = X[cases], y[cases], None
    # The fit may need the memory of the cells.
    training = replace(training, table=training.table.without(training.table.columns))
    X = on_device(X, method.device)
    with waiting("Fitting on each fold", show=method.wrapped):
        classifier.fit(X, y, sample_weight=weights, groups=training.groups)
    classifier = method.finish(classifier)
    rows = {"rows": len(training.y), "rows_without_target": training.n_unlabelled}
    return saved_model(classifier, encoding, training), rows
