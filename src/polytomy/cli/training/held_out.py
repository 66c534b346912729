"""The rows that ``fit --holdout`` keeps back, and the new model's figures on them."""

from collections.abc import Callable

import numpy as np

from polytomy.arrays import Features
from polytomy.cli.applying.evaluator import Evaluator
from polytomy.cli.applying.scoring import Scorer
from polytomy.cli.options.common import Columns
from polytomy.cli.options.holdout import Holdout
from polytomy.cli.options.method import Method
from polytomy.cli.output.console import notice
from polytomy.cli.training.table import Training
from polytomy.errors import InputError
from polytomy.evaluation.data_warnings import copies_across
from polytomy.evaluation.results import Evaluation
from polytomy.fitting.counts import COUNTS_CAUTION, is_table_of_counts, row_prints
from polytomy.io.table import Table
from polytomy.preprocessing.encoding import Encoding
from polytomy.preprocessing.target import class_indices, split_target
from polytomy.rows.spool import Spool
from polytomy.storage.saved import SavedModel


class HeldOutRows:
    """They wait in memory, or in ``spool`` if the table is larger than that."""

    def __init__(
        self, columns: Columns, target: str | None, method: Method, spool: Spool | None
    ) -> None:
        self._weight, self._device, self._spool = columns.weight, method.device, spool
        self._batches: list[Callable[[], Table]] = []
        self._warnings: list[str] = []
        self.holdout = None
        if columns.holdout is not None:
            seed = method.random_state or 0
            self.holdout = Holdout(columns.holdout, target, method.groups, seed, self._keep)

    def _keep(self, table: Table) -> None:
        self._batches.append(self._spool.store(table) if self._spool else lambda: table)

    def note_training(self, training: Training, encoding: Encoding, X: Features) -> None:
        """Look for what makes the held-out rows an unfair test of a fit in memory."""
        if self.holdout is None:
            return
        try:
            held = split_target(self._batches[0](), training.target, training=False)
            X_held = encoding.transform(held.table, keep_float32=True)
        except InputError:  # `evaluate` meets it too, and says so
            return
        classes, codes = np.unique(training.y, return_inverse=True)
        weights = training.weights
        by_rows = self.holdout.by_share and training.groups is None
        if by_rows and weights is not None and is_table_of_counts(X, codes, weights):
            self._warnings.append(COUNTS_CAUTION)
        prints = np.concatenate([row_prints(X), row_prints(X_held)])
        both = np.concatenate([codes, class_indices(held.y, classes) % (len(classes) + 1)])
        split = np.arange(len(codes)), np.arange(len(codes), len(both))
        if copies := copies_across(prints, both, [split]):
            self._warnings.append(
                f"{copies} have a copy among the training rows. If those are one record twice, "
                "they flatter the model: remove the duplicates."
            )

    def evaluate(self, saved: SavedModel, *, for_page: bool) -> Evaluation | None:
        """None if nothing was held out, or if those rows cannot be measured."""
        if self.holdout is None:
            return None
        scorer = Scorer(saved, None, self._device)
        evaluator = Evaluator(scorer, saved.target, self._weight, for_page=for_page)
        try:
            for batch in self._batches:
                evaluator.add(batch())
            scorer.warn()
            return evaluator.result(self._warnings)
        except InputError as error:
            notice(f"The model cannot be measured on the held-out rows. {error}", "warning")
            return None
