"""Columns of free text: TF-IDF of words, pairs of words and, in some scripts, characters."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from polytomy.arrays import Floats
from polytomy.errors import option
from polytomy.io.cells import MISSING, as_text, nulled
from polytomy.io.names import counted, quote
from polytomy.preprocessing.cell_warnings import CellWarnings
from polytomy.preprocessing.column import Batch, Column, LeftOut

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MOST_TERMS = 50_000
_TERMS_COUNTED = 2_000_000
_BYTES_AT_ONCE = 4 * 2**20

WORD = r"[\p{L}\p{N}][\p{L}\p{N}\p{M}]*|[\p{So}\p{Sc}]"
# Korean joins particles and endings to its words, and these other scripts leave no spaces.
UNSPACED = r"[\p{Hangul}\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}ー]"


@dataclass(frozen=True, eq=False)
class TextColumn(Column):
    """For each of ``terms``, ``(1 + log(count)) * idf``, scaled so that a row has length 1."""

    terms: tuple[str, ...]
    idf: Floats
    note: str = ""

    kind = "text"
    always_sparse = True

    def __post_init__(self) -> None:
        if not (
            all(isinstance(term, str) for term in self.terms)
            and self.idf.shape == (len(set(self.terms)),) == (len(self.terms),)
            and (np.isfinite(self.idf) & (self.idf > 0)).all()
        ):
            raise ValueError(f"The vocabulary of column {quote(self.name)} is not valid.")

    @cached_property
    def feature_names(self) -> tuple[str, ...]:
        return tuple(f"{self.name}: {term}" for term in self.terms)

    @property
    def n_features(self) -> int:
        return len(self.terms)

    @cached_property
    def _vocabulary(self) -> pl.DataFrame:
        return pl.DataFrame({"term": self.terms}, {"term": pl.String}).with_row_index("feature")

    def read(self, cells: pl.Series, batch: Batch) -> "csr_array":
        from scipy.sparse import vstack

        X = vstack([self._block(text) for text in _pieces(cells)], format="csr")
        if (empty := np.diff(X.indptr) == 0).any():
            text = as_text(cells)
            written = ~text.str.to_lowercase().is_in(["", *MISSING]).fill_null(True).to_numpy()
            batch.warn(text, empty & written, "text with no word that the model knows")
        return X

    def _block(self, text: pl.Series) -> "csr_array":
        from scipy.sparse import csr_array

        known = _terms(text).join(self._vocabulary, on="term")
        at = tuple(known[axis].cast(pl.Int32).to_numpy() for axis in ("row", "feature"))
        block = csr_array((np.ones(known.height), at), shape=(len(text), len(self.terms)))
        block.sum_duplicates()
        block.data = (1 + np.log(block.data)) * self.idf[block.indices]
        rows = np.repeat(np.arange(len(text)), np.diff(block.indptr))
        block.data /= np.sqrt(np.bincount(rows, block.data**2))[rows]
        return block


class TextLearner:
    """In how many rows each term occurs, for rows that arrive in batches."""

    def __init__(self) -> None:
        self._counts = pl.DataFrame(schema={"term": pl.String, "rows": pl.Int64})
        self._rows = 0

    def add(self, cells: pl.Series, batch: Batch) -> None:
        self._rows += len(cells)
        for text in _pieces(cells):
            counts = _terms(text).group_by("term").agg(rows=pl.col("row").n_unique().cast(pl.Int64))
            self._counts = pl.concat([self._counts, counts]).group_by("term").sum()
            if self._counts.height > _TERMS_COUNTED:
                self._counts = _commonest(self._counts, _TERMS_COUNTED // 2)

    def finish(self, name: str, log: CellWarnings) -> TextColumn | LeftOut:
        least = 2 if self._rows >= 100 else 1
        kept = _commonest(self._counts.filter(pl.col("rows") >= least), MOST_TERMS).sort("term")
        if kept.is_empty():
            reason = "no word occurs in two rows"
            log.say(name, f"is left out: {reason}. Confirm it with {option('drop', [name])}.")
            return LeftOut(name, reason)
        idf = 1 + np.log((1 + self._rows) / (1 + kept["rows"].to_numpy()))
        return TextColumn(name, tuple(kept["term"]), idf, f"TF-IDF of {counted(len(idf), 'term')}")


def _commonest(counts: pl.DataFrame, most: int) -> pl.DataFrame:
    return counts.sort("rows", "term", descending=[True, False]).head(most)


def _pieces(column: pl.Series) -> Iterator[pl.Series]:
    """The column in pieces, since its terms take many times the memory of its text."""
    text = as_text(column)
    count = 1 + int(text.str.len_bytes().sum()) // _BYTES_AT_ONCE
    rows = max(1, -(-len(text) // count))
    for start in range(0, max(1, len(text)), rows):
        piece = text.slice(start, rows).str.normalize("NFKC").str.to_lowercase()
        yield nulled(piece, piece.is_in(MISSING))


def _terms(text: pl.Series) -> pl.DataFrame:
    """Every occurrence of a term, with its row."""
    rows = text.alias("text").to_frame().with_row_index("row")

    def matches(source: pl.Expr, pattern: str) -> pl.DataFrame:
        found = rows.select("row", term=source.str.extract_all(pattern))
        return found.explode("term").drop_nulls()

    words = matches(pl.col("text"), WORD)
    pairs = words.select(
        "row",
        term=pl.when(pl.col("row") == pl.col("row").shift(-1)).then(
            pl.concat_str("term", pl.col("term").shift(-1), separator=" ")
        ),
    )
    found = [words, pairs.drop_nulls()]
    if text.str.contains(UNSPACED).any():
        # Matches cannot overlap, so the pairs at odd places come from runs less their first.
        shifted = pl.col("text").str.replace_all(f"{UNSPACED}({UNSPACED}*)", " ${1}")
        found.append(matches(pl.col("text"), UNSPACED))
        found += [matches(source, UNSPACED + "{2}") for source in (pl.col("text"), shifted)]
    return pl.concat(found)
