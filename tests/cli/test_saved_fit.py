"""A saved fit of mlogit or ologit under the commands for classifiers."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss

import polytomy as pt

NAMES = ["setosa", "versicolor", "virginica"]


@pytest.fixture(scope="module", params=["mlogit", "ologit"])
def saved(request, polytomy, iris, tmp_path_factory):
    """The fit, rows of which the first lacks its value, and the probabilities of the others."""
    folder, rows = tmp_path_factory.mktemp("fit"), pl.read_csv(iris)
    order = ("--order", ",".join(NAMES)) * (request.param == "ologit")
    fit = polytomy(request.param, iris, "species ~ sepal_length", *order, "--save", folder / "fit")
    assert fit.status == 0, fit.err
    proba = pt.load(folder / "fit").predict_proba(rows[1:], labelled=True)[NAMES].to_numpy()
    rows[0, "sepal_length"] = None
    rows.write_csv(folder / "new.csv")
    return folder / "fit", folder / "new.csv", proba


def test_predict_ranks_abstains_and_weighs_costs(polytomy, saved, tmp_path):
    *files, proba = saved
    costs = np.array([[0, 1, 1], [1, 0, 1], [9, 9, 0]])
    pl.DataFrame({"true": NAMES} | dict(zip(NAMES, costs.T, strict=True))).write_csv(tmp_path / "c")
    options = ("--top", 1, "--min-confidence", 0.6, "--costs", tmp_path / "c", "--keep", "species")
    rows = polytomy("predict", *files, *options).rows
    assert rows.row(0) == ("setosa", *[None] * 5)
    assert rows["prediction"][1:].to_list() == [NAMES[k] for k in (proba @ costs).argmin(axis=1)]
    assert_allclose(rows["top1_p"][1:], proba.max(axis=1))
    assert rows["abstain"][1:].to_list() == (proba.max(axis=1) < 0.6).tolist()


def test_evaluate_leaves_out_a_row_with_no_prediction(polytomy, saved):
    *files, proba = saved
    result, y = polytomy("evaluate", *files, "--json"), pl.read_csv(files[1])["species"][1:]
    assert "Left out 1 row with no prediction" in result.err
    assert result.figures["log_loss"] == pytest.approx(log_loss(y, proba))
    rows = pl.read_csv(files[1])[1:]
    in_python = pt.evaluate(pt.load(files[0]), rows, y).scores
    assert {name: result.figures[name] for name in in_python} == pytest.approx(
        {name: score.value for name, score in in_python.items()}
    )


def test_what_only_a_classifier_can_do(polytomy, saved):
    assert "--effects" in polytomy("predict", *saved[:2], "--explain", 1).error
    assert "--device" in polytomy("evaluate", *saved[:2], "--device", "cpu").error
