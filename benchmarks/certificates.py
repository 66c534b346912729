"""Seeded awkward problems, each checked by an independent Newton solver in extended precision."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from benchmarks.results import Table
from tests.solvers import awkward


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--seeds", type=int, default=600)


def run(options: Namespace) -> Iterator[Table]:
    table = Table(f"Awkward problems, by each route: {', '.join(awkward.ROUTES)}")
    outcomes = [awkward.outcome(s, route) for route in awkward.ROUTES for s in range(options.seeds)]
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
