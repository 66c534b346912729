"""The encoding of number, category and vector columns in ONNX: one input a column."""

import numpy as np
import onnx
import polars as pl

from polytomy.errors import InputError, option
from polytomy.io.cells import MISSING_AMONG_NUMBERS
from polytomy.io.names import quote
from polytomy.io.table import Table
from polytomy.preprocessing.category_column import CategoryColumn
from polytomy.preprocessing.cell_warnings import CellWarnings
from polytomy.preprocessing.column import Batch, Column
from polytomy.preprocessing.encoding import Encoding
from polytomy.preprocessing.matrix_column import MatrixColumn
from polytomy.preprocessing.number_column import NumberColumn
from polytomy.preprocessing.scaling import LARGEST_FEATURE
from polytomy.preprocessing.vector_column import VectorColumn
from polytomy.storage.onnx.graph import DOUBLE, Value, concat

ML_DOMAIN = "ai.onnx.ml"


def column_input(column: Column, name: str) -> onnx.ValueInfoProto:
    """The graph input for one column, which must be of a kind that can be exported."""
    if isinstance(column, MatrixColumn | VectorColumn):
        return onnx.helper.make_tensor_value_info(name, DOUBLE, ["n", column.width])
    kind = onnx.TensorProto.STRING if isinstance(column, CategoryColumn) else DOUBLE
    return onnx.helper.make_tensor_value_info(name, kind, ["n"])


def check_exportable(encoding: Encoding) -> None:
    """Refuse, by name, the columns whose reading ONNX cannot reproduce."""
    refused = [c for c in encoding.summary() if c.kind in ("date", "text")]
    if refused:
        names = ", ".join(f"{quote(c.column)} ({c.kind})" for c in refused[:8])
        raise InputError(
            f"This model cannot be exported: ONNX cannot parse dates or split text as polytomy "
            f"does, for {names}. Fit without them ({option('drop')}), or in Python export only "
            "the classifier, model[-1], and give it the encoder's output."
        )


def features(encoding: Encoding, inputs: list[Value]) -> Value:
    """The features (n, p) from the inputs of the used columns."""
    missing = encoding.missing or ()
    blocks = []
    for column, cells in zip(encoding.used, inputs, strict=True):
        if isinstance(column, NumberColumn):
            blocks += _number(column, cells.expand(1), missing)
        elif isinstance(column, CategoryColumn):
            blocks.append(_category(column, cells, missing))
        elif isinstance(column, VectorColumn):
            blocks += _vector(column, cells)
        else:
            blocks.append(cells)
    return concat(blocks, axis=1)


def _number(column: NumberColumn, cells: Value, missing: tuple[str, ...]) -> list[Value]:
    absent = ~(abs(cells) < np.inf)
    for code in pl.Series(missing, dtype=pl.String).cast(pl.Float64, strict=False).drop_nulls():
        absent = absent | cells.equals(code)
    scaled = (cells - float(column.mean)) / float(column.scale)
    standard = absent.where(0.0, scaled.clip(-LARGEST_FEATURE, LARGEST_FEATURE))
    return [standard, absent.cast()] if column.flagged else [standard]


def _vector(column: VectorColumn, cells: Value) -> list[Value]:
    finite = abs(cells) < np.inf
    scaled = (cells - column.means) / float(column.scale)
    standard = finite.where(scaled.clip(-LARGEST_FEATURE, LARGEST_FEATURE), 0.0)
    return [standard, (finite.cast().sum(1) < 0.5).cast()] if column.flagged else [standard]


def _category(column: CategoryColumn, cells: Value, missing: tuple[str, ...]) -> Value:
    """A lookup table, filled in by asking the column itself about each likely spelling."""
    known = ("", *column.levels, *column.rare, *missing, *MISSING_AMONG_NUMBERS, "NaN")
    forms = (str, str.lower, str.upper, str.title, str.capitalize)
    words = [form(word) for word in known for form in forms]
    words += [f"{word}.0" for word in known if word.lstrip("-").isdecimal()]
    spellings = pl.Series(list(dict.fromkeys(words)))
    codes = column.read(spellings, Batch(Table(spellings.to_frame()), missing, CellWarnings()))
    if "none" not in map(str.lower, (*column.levels, *column.rare)):
        codes[spellings.index_of("None")] = codes[0]  # as onnxruntime spells Python's None
    feature = cells.op(
        "LabelEncoder",
        domain=ML_DOMAIN,
        keys_strings=spellings.to_list(),
        values_int64s=codes.tolist(),
        default_int64=len(column.levels) if column.rare else -1,
    )
    return feature.expand(1).equals(np.arange(len(column.feature_names))).cast()
