"""``polytomy mlogit``: coefficients with standard errors, tests and effects."""

import csv
import io
import json
import sys
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from polytomy.cli.console import print_json, print_notices, waiting
from polytomy.cli.options import Data, Json, Reading, check_output, option
from polytomy.errors import InputError
from polytomy.report.text import printable
from polytomy.storage.atomic import atomic_write

if TYPE_CHECKING:
    from polytomy.inference.output.table import ResultTable
    from polytomy.inference.results import MLogitResult

_MODEL, _SURVEY, _TABLES, _FILES = "Model", "Survey design", "More tables", "Files"
_EXPORTS, _PICTURES = (".csv", ".json", ".md", ".tex"), (".png", ".svg", ".pdf")


@dataclass(frozen=True)
class Model:
    """The arguments of ``polytomy.mlogit``."""

    reference: Annotated[
        str | None,
        option(_MODEL, "The class to compare with; else the most frequent.", metavar="CLASS"),
    ] = None
    base: Annotated[
        list[str] | None,
        option(_MODEL, "A factor's base level. Repeat for more.", metavar="COLUMN=LEVEL"),
    ] = None
    weights: Annotated[
        str | None, option(_MODEL, "Each row's weight.", "--weights", "--weight", metavar="COLUMN")
    ] = None
    weight_type: Annotated[
        Literal["frequency", "sampling"] | None,
        option(_MODEL, "Counts of rows, which is the default, or survey weights."),
    ] = None
    cov_type: Annotated[
        Literal["classical", "robust", "HC0", "HC1", "survey"] | None,
        option(_MODEL, "Survey with a design; robust with sampling weights or clusters."),
    ] = None
    cluster: Annotated[
        str | None, option(_MODEL, "Clusters, or a survey's sampling units.", metavar="COLUMN")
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
        Literal["ml", "firth"], option(_MODEL, "firth is finite even under separation.")
    ] = "ml"
    level: Annotated[float, option(_MODEL, "The coverage of intervals.", metavar="P")] = 0.95
    n_jobs: Annotated[int | None, option(_MODEL, "Threads; else all cores.", metavar="N")] = None


@dataclass(frozen=True)
class Extras:
    """The tables to show after the coefficients."""

    risk_ratios: Annotated[
        bool, option(_TABLES, "Relative-risk ratios with intervals.", "--risk-ratios")
    ] = False
    contrast: Annotated[
        tuple[str, str] | None,
        option(_TABLES, "Coefficients of one class against another.", metavar="CLASS CLASS"),
    ] = None
    test: Annotated[
        Literal["wald", "lr"] | None, option(_TABLES, "Test each variable and interaction.")
    ] = None
    test_merge: Annotated[
        Literal["wald", "lr"] | None, option(_TABLES, "Test whether each pair can be merged.")
    ] = None
    effects: Annotated[bool, option(_TABLES, "Average marginal effects.", "--effects")] = False
    probabilities: Annotated[
        bool, option(_TABLES, "Predicted probabilities.", "--probabilities")
    ] = False
    at: Annotated[
        list[str] | None,
        option(
            _TABLES,
            "Set a variable for effects or probabilities. No values: all levels, or its range.",
            metavar="COLUMN[=V,V]",
        ),
    ] = None
    at_means: Annotated[
        bool, option(_TABLES, "Hold the other variables at their means.", "--at-means")
    ] = False


def mlogit(
    data: Data,
    formula: Annotated[str, typer.Argument(metavar="FORMULA", help='Such as "y ~ a + C(b)".')],
    model: Model,
    extras: Extras,
    reading: Reading,
    output: Annotated[
        Path | None,
        option(_FILES, "Also write .csv, .json, .md or .tex.", "-o", "--output", metavar="FILE"),
    ] = None,
    plot: Annotated[
        Path | None,
        option(_FILES, "Draw the last table of estimates: .png, .svg or .pdf.", metavar="FILE"),
    ] = None,
    as_json: Json = False,
) -> None:
    """Fit a multinomial logit, with standard errors, tests and marginal effects."""
    for path, endings in ((output, _EXPORTS), (plot, _PICTURES)):
        if path is not None and path.suffix.lower() not in endings:
            raise InputError(f"The name of {path} must end in one of {', '.join(endings)}.")
        if path is not None:
            check_output(path, data, reading.labels)
    shown: set[str] = set()
    try:
        with warnings.catch_warnings(record=True) as caught, waiting("Fitting"):
            result = _fit(data, formula, model, reading)
            tables = _tables(result, extras)
        # A terminal shows the result's notes under its table; a pipe would hide them.
        if sys.stdout.isatty() and not as_json:
            shown = set(map(printable, result.notes))
    finally:  # a warning often explains the error that follows it
        print_notices((text for w in caught if (text := str(w.message)) not in shown), "warning")
    if output is not None:
        _write(output, _exported(tables, output.suffix.lower()).encode())
    if plot is not None:
        _write(plot, _drawn(tables, plot.suffix.lower()))
    if as_json:
        print_json(_record(tables))
    else:
        print("\n\n".join(map(str, tables.values())))


def _fit(data: str, formula: str, model: Model, reading: Reading) -> "MLogitResult":
    from polytomy.inference.mlogit import mlogit as fit
    from polytomy.io.reading import read

    base: dict[str, str] = {}
    for entry in model.base or ():
        name, equals, level = entry.partition("=")
        if not equals:
            raise InputError(f"Write --base COLUMN=LEVEL, not {entry!r}.")
        base[name] = level
    if model.n_jobs == 0:
        raise InputError("--n-jobs must not be 0.")
    options: dict[str, Any] = vars(model) | {"base": base}
    return fit(formula, read(data, reading.options()), **options)


def _tables(result: "MLogitResult", extras: Extras) -> dict[str, "ResultTable"]:
    at: dict[str, list[str] | None] = {}
    for entry in extras.at or ():
        name, equals, values = entry.partition("=")
        listed = next(csv.reader([values], skipinitialspace=True), [])
        at[name] = [*(at.get(name) or ()), *listed] if equals else None
    tables: dict[str, ResultTable] = {"coefficients": result}
    if extras.risk_ratios:
        tables["risk_ratios"] = result.risk_ratios()
    if extras.contrast:
        tables["contrast"] = result.contrast(*extras.contrast)
    if extras.test:
        tables["test"] = result.test(method=extras.test)
    if extras.test_merge:
        tables["test_merge"] = result.test_merge(method=extras.test_merge)
    if extras.effects:
        tables["effects"] = result.effects(at=at, at_means=extras.at_means)
    if extras.probabilities or ((at or extras.at_means) and not extras.effects):
        tables["probabilities"] = result.probabilities(at, at_means=extras.at_means)
    return tables


def _record(tables: dict[str, "ResultTable"]) -> dict[str, Any]:
    """The result's own JSON, with each further table under its name."""
    records = {name: json.loads(table.to_json()) for name, table in tables.items()}
    return dict(records.pop("coefficients") | records)


def _exported(tables: dict[str, "ResultTable"], ending: str) -> str:
    if ending == ".json":
        return json.dumps(_record(tables), indent=2) + "\n"
    if ending == ".csv":
        if len(tables) > 2:
            raise InputError(
                "A CSV file holds one table. Ask for one, or write .json, .md or .tex."
            )
        return list(tables.values())[-1].to_csv()
    return "\n".join(t.to_markdown() if ending == ".md" else t.to_latex() for t in tables.values())


def _drawn(tables: dict[str, "ResultTable"], ending: str) -> bytes:
    *_, table = (table for name, table in tables.items() if not name.startswith("test"))
    picture = io.BytesIO()
    table.plot().savefig(picture, format=ending[1:], dpi=150)
    return picture.getvalue()


def _write(path: Path, content: bytes) -> None:
    with atomic_write(path) as file:
        file.write(content)
