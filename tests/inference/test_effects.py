import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

import polytomy as pt


def test_one_effect_a_variable_with_errors_by_numerical_differentiation(survey):
    result = pt.mlogit("y ~ age * group + I(age**2)", survey, weights="w", weight_type="sampling")
    assert result.terms[1:5] == ("age", "group[g2]", "group[g3]", "I(age ** 2)")

    def mean(coef, age=survey.age, group=survey.group):
        g2, g3 = group == "g2", group == "g3"
        X = np.column_stack(np.broadcast_arrays(1, age, g2, g3, age**2, age * g2, age * g3))
        proba = softmax(X @ np.vstack([np.zeros(7), coef.reshape(2, 7)]).T, axis=1)
        return np.average(proba, axis=0, weights=survey.w)

    def figures(coef):
        slope = (mean(coef, survey.age + 1e-3) - mean(coef, survey.age - 1e-3)) / 2e-3
        changes = [mean(coef, group=g) - mean(coef, group="g1") for g in ("g2", "g3")]
        return np.concatenate([slope, *changes, mean(coef, age=30.0)])

    coef, sizes = result.coef.ravel(), 1e-4 * result.se.ravel()
    jacobian = (
        np.array([figures(coef + h) - figures(coef - h) for h in np.diag(sizes)]).T / 2 / sizes
    )
    effects, at_30 = result.effects(), result.probabilities({"age": 30})
    assert effects["effect"][::3].tolist() == ["slope", "g2 vs g1", "g3 vs g1"]
    assert_allclose([*effects["estimate"], *at_30["estimate"]], figures(coef), 1e-6)
    errors = np.sqrt(np.diag(jacobian @ result.cov @ jacobian.T))
    assert_allclose([*effects["se"], *at_30["se"]], errors, 1e-4)
    assert_allclose(effects["estimate"].reshape(-1, 3).sum(axis=1), 0, atol=1e-15)


@pytest.mark.parametrize(
    "terms",
    [
        "log(age) + sqrt(age) + log1p(age):x",
        "log2(age):flag + log10(age + 1):x + exp(-age / 30)",
        "sin(age / 9) + cos(pi * age / 30) + I(2 ** (age / 50) - 1 / age)",
        "abs(age - 45) + maximum(age, 30) + minimum(60, age)",
        "bs(log(age), df=5)",
        "cr(age, df=3):group",
        "ns(age, df=4, Boundary.knots=[30, 60])",
        "poly(age, 2, raw=True) + scale(age):center(x) + age:log(age)",
    ],
)
def test_slopes_go_through_every_transform(survey, terms):
    result = pt.mlogit(f"y ~ {terms}", survey)
    above, below = (result.predict_proba(survey.assign(age=survey.age + h)) for h in (1e-5, -1e-5))
    assert_allclose(result.effects("age")["estimate"], (above - below).mean(axis=0) / 2e-5, 1e-6)


def test_probabilities_on_a_grid(survey, fitted):
    table = fitted.probabilities({"group": None, "x": [-9, 0], "age": 50})
    rows = table.to_frame()[::3]
    with pytest.warns(pt.DataWarning, match="extrapolated"):
        assert_allclose(table["estimate"], fitted.predict_proba(rows).ravel())
    assert len(rows) == 6
    bounds = np.array([0 * table["se"], table["lower"], table["estimate"], table["upper"]])
    assert (np.diff(bounds, axis=0, append=1) > 0).all()
    shares = survey.y.value_counts(normalize=True, sort=False).sort_index()
    assert_allclose(fitted.probabilities()["estimate"], shares)


def test_what_the_data_cannot_tell_is_nan(survey):
    gapped = survey[~((survey.group == "g3") & survey.flag)]
    with pytest.warns(pt.DataWarning, match=r"group\[g3\]:flag\[True\]"):
        result = pt.mlogit("y ~ group * flag + x", gapped)
    effects = result.effects()
    assert np.isnan(effects["se"][::3]).tolist() == [False, True, True, False]
    assert "not estimable" in effects.notes[0]
    jump = pt.mlogit("y ~ I(age > 45)", survey).effects()
    assert np.isnan(jump["estimate"]).all()
    assert "comparison" in jump.notes[0]


@pytest.mark.parametrize(
    ("at", "complaint"),
    [({"agee": 3}, "Did you mean"), ({"group": "g9"}, "no level"), ({"x": "big"}, "is a number")],
)
def test_bad_values(fitted, at, complaint):
    with pytest.raises(pt.InputError, match=complaint):
        fitted.probabilities(at)


def test_effects_are_summed_in_blocks_of_rows(survey, monkeypatch):
    """Five times the rows take little more working memory, and give the same effects."""
    monkeypatch.setattr("polytomy.inference.models.likelihood._BLOCK_VALUES", 1)
    peaks, estimates = [], []
    for repeats in (2, 10):
        rows = survey.loc[survey.index.repeat(repeats)]
        result = pt.mlogit("y ~ group * flag * (x + age)", rows)
        tracemalloc.start()
        estimates.append(result.effects()["estimate"])
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert_allclose(*estimates, 1e-7)
    assert peaks[1] < 1.5 * peaks[0]


def test_a_probability_that_rounds_to_one_keeps_its_interval(survey):
    survey["y"] = survey.y == "b"
    result = pt.mlogit("y ~ x", survey, reference=False)
    table, at = result.probabilities({"x": 40}), np.array([1, 40])
    assert table["estimate"][1] == pytest.approx(1, abs=1e-15)
    reach = 1.959964 * np.sqrt(at @ result.cov @ at)
    expected = expit(at @ result.coef[0] - reach)
    assert expected < 1 - 2e-15
    assert abs(table["lower"][1] - expected) <= np.spacing(1.0)
    assert_allclose(table["se"][1], table["se"][0])


def test_values_beyond_the_data_are_noted(fitted):
    for table in fitted.probabilities({"age": [40, 400]}), fitted.effects(at={"age": [40, 400]}):
        assert "the figures at 400 are extrapolated" in table.notes[0]
    assert not fitted.probabilities({"age": None, "group": None}).notes


def test_effects_take_a_list_as_tests_do(fitted):
    assert_allclose(fitted.effects(["x", "age"])["se"], fitted.effects("x", "age")["se"])
    with pytest.raises(pt.InputError, match="Values go in at="):
        fitted.effects({"age": 40})


def test_swapped_arguments_are_named(survey):
    with pytest.raises(pt.InputError, match="formula comes first"):
        pt.mlogit(survey, "y ~ x")
