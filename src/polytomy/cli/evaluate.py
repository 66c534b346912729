"""``polytomy evaluate``."""

from typing import Annotated

import typer

from polytomy.cli.console import print_json, print_notices
from polytomy.cli.options import Cutoff, Data, Device, HoldoutColumn, Json, ModelFile, Reading


def evaluate(
    model: ModelFile,
    data: Data,
    reading: Reading,
    target: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="The true classes, if not named as when fitting."),
    ] = None,
    weight: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Each row's weight or count.")
    ] = None,
    holdout: HoldoutColumn = None,
    cutoff: Cutoff = None,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Measure a model on labelled rows: accuracy, log loss, precision, recall, confusion."""
    from polytomy.cli.holdout import Holdout, SplitWatch
    from polytomy.cli.outcomes import Outcomes
    from polytomy.cli.scoring import Scorer
    from polytomy.report.evaluation import evaluation_text

    scorer = Scorer(model, cutoff, device)
    target = target or scorer.saved.target
    outcomes = Outcomes(scorer, target, weight)
    held, watch = Holdout(holdout) if holdout else None, SplitWatch()
    with scorer.reading(data, reading, [target] if target else [], show=True) as tables:
        for table in tables:
            outcomes.add(held.held_rows(table) if held else watch.seen(table))
    print_notices(watch.warnings(target), "warning")
    if held:
        print_notices([held.summary(training=False)])
    outcomes.check()
    figures = outcomes.figures()
    if as_json:
        print_json(figures)
    else:
        print(evaluation_text(figures))
