"""This checkout against another, such as a release: time and peak memory of the same fits.

Each fit runs in a process of its own, with its kernels compiled, and the checkouts take turns.
"""

import json
import os
import subprocess
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean

from benchmarks import data
from benchmarks.results import Table
from benchmarks.timing import in_turn

HERE = Path(__file__).resolve().parents[1]
FEW = ["satimage", "dna", "letter-standardised", "usps"]
# Group -> the classifier, its arguments beside the case's C, and its cases.
GROUPS = {
    "softmax": ("SoftmaxClassifier", {}, list(data.SUITE)),
    "ovr": ("OvRClassifier", {}, list(data.SUITE)),
    "ovo": ("OvOClassifier", {}, list(data.SUITE)),
    "small": ("SoftmaxClassifier", {}, ["waveform", "vowel", "glass", "digits"]),
    "cv": ("SoftmaxClassifier", {"C": "cv"}, FEW),
    "lasso": ("SoftmaxClassifier", {"l1_ratio": 1.0, "C": 0.1}, FEW),
}


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--against", type=Path, required=True, help="the other checkout")
    parser.add_argument("--groups", nargs="+", choices=GROUPS, default=list(GROUPS))


def run(options: Namespace) -> Iterator[Table]:
    for group in options.groups:
        table = Table(f"{group}: this checkout over the other")
        for case in options.cases or GROUPS[group][2]:
            ours, theirs = (
                _in_process(checkout, group, case, options.data)
                for checkout in (HERE, options.against)
            )
            row = {"case": case, "s": ours["s"], "other s": theirs["s"]}
            row |= {"MB": ours["MB"], "other MB": theirs["MB"]}
            table.add(row | {"time ratio": ours["s"] / theirs["s"]})
        mean = geometric_mean(row["time ratio"] for row in table.rows)
        table.notes = [f"Geometric mean of the time ratios: {mean:.2f}."]
        yield table


def measure(group: str, name: str, folder: Path) -> dict[str, float]:
    import polytomy as pt

    classifier, arguments, _ = GROUPS[group]
    case = data.load(name, folder)
    model = getattr(pt, classifier)(**{"C": case.C, **arguments})
    model.fit(case.X, case.y)
    task = {"fit": lambda: model.fit(case.X, case.y)}
    timing = in_turn(task, repeats=7, budget=1.0, memory=True)["fit"]
    return {
        "s": min(timing.runs),
        "MB": timing.peak_bytes / 1e6,
        "steps": model.convergence_.n_iter,
    }


def _in_process(checkout: Path, group: str, case: str, folder: Path) -> dict[str, float]:
    command = [sys.executable, "-m", __name__, group, case, str(folder)]
    environment = {**os.environ, "PYTHONPATH": str(checkout.resolve() / "src")}
    return json.loads(subprocess.check_output(command, cwd=HERE, env=environment))


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1], sys.argv[2], Path(sys.argv[3]))))
