"""What ``polytomy mlogit`` and ``polytomy ologit`` share: options, tables and files."""

import io
import json
import sys
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from polytomy.cli.options.common import (
    MODEL,
    Reading,
    check_output,
    check_plot,
    column_names,
    listed,
    option,
)
from polytomy.cli.options.paper import Tables
from polytomy.cli.output.console import print_json, print_notices, waiting
from polytomy.errors import InputError
from polytomy.io.atomic import atomic_write
from polytomy.report.text import printable

if TYPE_CHECKING:
    from polytomy.inference.results.base import FitResult
    from polytomy.io.table import Table

_SURVEY, TABLES, _FILES = "Survey design", "More tables", "Files"
_EXPORTS = (".csv", ".json", ".md", ".tex", ".html", ".xlsx")
_NOT_DRAWN = ("test", "table", "lr_test", "goodness_of_fit", "diagnostics")

Formula = Annotated[str, typer.Argument(metavar="FORMULA", help='Such as "y ~ a + C(b)".')]


@dataclass(frozen=True)
class Model:
    """The arguments that ``polytomy.mlogit`` and ``polytomy.ologit`` share."""

    base: Annotated[
        list[str] | None,
        option(MODEL, "A factor's base level. Repeat for more.", metavar="COLUMN=LEVEL"),
    ] = None
    weights: Annotated[
        str | None, option(MODEL, "Each row's weight.", "--weights", "--weight", metavar="COLUMN")
    ] = None
    weight_type: Annotated[
        Literal["frequency", "sampling"] | None,
        option(MODEL, "Counts of rows, which is the default, or survey weights."),
    ] = None
    cov_type: Annotated[
        Literal["classical", "robust", "HC0", "HC1", "survey"] | None,
        option(MODEL, "Survey with a design; robust with sampling weights or clusters."),
    ] = None
    cluster: Annotated[
        str | None, option(MODEL, "Clusters, or a survey's sampling units.", metavar="COLUMN")
    ] = None
    strata: Annotated[str | None, option(_SURVEY, "The strata.", metavar="COLUMN")] = None
    subpopulation: Annotated[
        str | None,
        option(_SURVEY, 'The rows to fit: a 0/1 column, or such as "age >= 20".', metavar="WHICH"),
    ] = None
    fpc: Annotated[
        str | None,
        option(_SURVEY, "Each stratum's population size or sampling fraction.", metavar="COLUMN"),
    ] = None
    lonely_psu: Annotated[
        Literal["fail", "adjust", "certainty"], option(_SURVEY, "For a stratum of one unit.")
    ] = "fail"
    method: Annotated[
        Literal["ml", "firth"], option(MODEL, "firth is finite even under separation.")
    ] = "ml"
    level: Annotated[float, option(MODEL, "The coverage of intervals.", metavar="P")] = 0.95
    n_jobs: Annotated[int | None, option(MODEL, "Threads; else all cores.", metavar="N")] = None

    def arguments(self) -> dict[str, Any]:
        base: dict[str, str] = {}
        for entry in self.base or ():
            name, equals, level = entry.partition("=")
            if not equals:
                raise InputError(f"Write --base COLUMN=LEVEL, not {entry!r}.")
            base[name] = level
        if self.n_jobs == 0:
            raise InputError("--n-jobs must not be 0.")
        return vars(self) | {"base": base}


@dataclass(frozen=True)
class Questions:
    """The tables that either model can show after its coefficients."""

    test: Annotated[
        Literal["wald", "lr"] | None, option(TABLES, "Test each variable and interaction.")
    ] = None
    effects: Annotated[bool, option(TABLES, "Average marginal effects.", "--effects")] = False
    probabilities: Annotated[
        bool, option(TABLES, "Predicted probabilities.", "--probabilities")
    ] = False
    at: Annotated[
        list[str] | None,
        option(
            TABLES,
            "Set a variable for effects or probabilities. No values: all levels, or its range.",
            metavar="COLUMN[=V,V]",
        ),
    ] = None
    at_means: Annotated[
        bool, option(TABLES, "Hold the other variables at their means.", "--at-means")
    ] = False
    by: Annotated[
        list[str] | None,
        option(TABLES, "Effects or probabilities within each subgroup.", metavar="COLUMN"),
    ] = None
    difference: Annotated[
        list[str] | None,
        option(
            TABLES,
            "Show their differences along a column of --at or --by. Repeat for second differences.",
            metavar="COLUMN",
        ),
    ] = None

    def tests(self, result: "FitResult") -> Tables:
        return {"test": result.test(method=self.test)} if self.test else {}

    def estimates(self, result: "FitResult", table: "Table") -> Tables:
        at: dict[str, list[str] | None] = {}
        for entry in self.at or ():
            name, equals, values = entry.partition("=")
            at[name] = [*(at.get(name) or ()), *listed(values)] if equals else None
        by, found = self._subgroups(result, table), {}
        if self.effects:
            found["effects"] = result.effects(at=at, at_means=self.at_means, by=by)
        implied = at or self.at_means or by or self.difference
        if self.probabilities or (implied and not self.effects):
            found["probabilities"] = result.probabilities(at, at_means=self.at_means, by=by)
        for column in self.difference or ():
            found = {name: estimates.difference(column) for name, estimates in found.items()}
        return dict(found)

    def _subgroups(self, result: "FitResult", table: "Table") -> Mapping[str, Any] | None:
        """A column that is not in the formula goes by its values."""
        from polytomy.inference.data.files import typed_frame

        by: dict[str, Any] = {}
        for entry in self.by or ():
            if entry in result._fit.formula.variables:
                by[entry] = None
                continue
            names = column_names([entry], table.columns)
            by |= {name: typed_frame(table, [name], [name])[name] for name in names}
        return by or None


@dataclass(frozen=True)
class Files:
    output: Annotated[
        Path | None,
        option(_FILES, f"Also write {', '.join(_EXPORTS)}.", "-o", "--output", metavar="FILE"),
    ] = None
    plot: Annotated[
        Path | None,
        option(_FILES, "Draw the last table of estimates: .png, .svg or .pdf.", metavar="FILE"),
    ] = None
    save: Annotated[
        Path | None, option(_FILES, "Save the fit, without its rows, for predict.", metavar="FILE")
    ] = None


def report(
    analyse: "Callable[[Table], Tables]", data: str, reading: Reading, files: Files, as_json: bool
) -> None:
    """Read ``data``, and show and write the tables that ``analyse`` makes of it."""
    from polytomy.io.folders import read_whole

    output, plot = files.output, files.plot
    if output is not None and output.suffix.lower() not in _EXPORTS:
        raise InputError(f"The name of {output} must end in one of {', '.join(_EXPORTS)}.")
    check_plot(plot, data, reading.labels)
    for path in filter(None, (output, files.save)):
        check_output(path, data, reading.labels)
    shown: set[str] = set()
    try:
        with warnings.catch_warnings(record=True) as caught, waiting("Fitting"):
            tables = analyse(read_whole(data, reading.options()))
        # A terminal shows the result's notes under its table; a pipe would hide them.
        if sys.stdout.isatty() and not as_json:
            shown = set(map(printable, next(iter(tables.values())).notes))
    finally:  # a warning often explains the error that follows it
        print_notices((text for w in caught if (text := str(w.message)) not in shown), "warning")
    if files.save is not None:
        from polytomy.inference.paper.saving import saved_fit
        from polytomy.storage.model_file import write_model

        write_model(saved_fit(tables["coefficients"]), files.save)
    if output is not None:
        _write(output, _exported(tables, output.suffix.lower()))
    if plot is not None:
        _write(plot, _drawn(tables, plot.suffix.lower()))
    if as_json:
        print_json(_record(tables))
    else:
        print("\n\n".join(map(str, _shown(tables).values())))


def _shown(tables: Tables) -> Tables:
    """The table for a paper takes the place of the coefficients."""
    return {k: v for k, v in tables.items() if k != "coefficients" or "table" not in tables}


def _record(tables: Tables) -> dict[str, Any]:
    """The result's own JSON, with each further table under its name."""
    records = {name: json.loads(table.to_json()) for name, table in tables.items()}
    return dict(records.pop("coefficients") | records)


def _exported(tables: Tables, ending: str) -> bytes:
    from polytomy.inference.output.table import page, workbook

    if ending == ".json":
        return (json.dumps(_record(tables), indent=2) + "\n").encode()
    tables = _shown(tables)
    if ending == ".xlsx":
        return workbook(tables)
    if ending == ".html":
        return page(tables.values()).encode()
    if ending == ".csv":
        if len(tables) > 2:
            raise InputError(
                "A CSV file holds one table. Ask for one, or write .xlsx, .json, .md or .tex."
            )
        return list(tables.values())[-1].to_csv().encode()
    texts = (t.to_markdown() if ending == ".md" else t.to_latex() for t in tables.values())
    return "\n".join(texts).encode()


def _drawn(tables: Tables, ending: str) -> bytes:
    *_, table = (table for name, table in tables.items() if not name.startswith(_NOT_DRAWN))
    picture = io.BytesIO()
    table.plot().savefig(picture, format=ending[1:], dpi=150)
    return picture.getvalue()


def _write(path: Path, content: bytes) -> None:
    with atomic_write(path) as file:
        file.write(content)
