"""Seeded awkward problems, each checked by an independent Newton solver in extended precision."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from unittest.mock import patch

from benchmarks.results import Table
from polytomy.fitting import choose_solver
from tests.solvers import awkward


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--seeds", type=int, default=600)


def run(options: Namespace) -> Iterator[Table]:
    table = Table("Awkward problems, on the array code and then on the kernels")
    outcomes = [awkward.outcome(seed) for seed in range(options.seeds)]
    with patch.multiple(choose_solver, SMALL_NEWTON=0, SMALL_BATCH=0):
        outcomes += [awkward.outcome(seed) for seed in range(options.seeds)]
    groups = {kind: [each for each in outcomes if each.kind == kind] for kind in awkward.KINDS}
    groups |= {"with a lasso": [each for each in outcomes if each.lasso], "all": outcomes}
    for kind, group in groups.items():
        table.add(
            {
                "kind": kind,
                "fits": len(group),
                "certified": sum(each.convergence.certified for each in group),
                "false claims": sum(each.false_claim for each in group),
                "warnings": sum(each.warned for each in group),
                "worst excess": max(each.excess for each in group),
            }
        )
    yield table
