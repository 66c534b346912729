"""Ordinal fits against R's ordinal package, at the tolerances of its recorded figures."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import polytomy as pt

PARALLEL = [f"{data}_{link}" for data in ("housing", "pneumo") for link in ("logit", "probit")]
PARTIAL = [*(f"partial_{name}" for name in ("Cont", "Infl", "Type")), "nonparallel"]


def as_in_r(shared_data, name):
    folder = shared_data / "ordinal-survey"
    reference = json.loads((folder / "reference.json").read_text())
    expected = reference["fits"][name]
    frame = pd.read_csv(folder / f"{expected['data']}.csv")
    for column, levels in reference["data"][expected["data"]]["levels"].items():
        frame[column] = pd.Categorical(frame[column], levels, ordered=True)

    def fit(**options):
        options |= {"link": expected["link"], "weights": expected["frequency_weights"]}
        return pt.ologit(expected["formula"], frame, **options)

    return expected, fit


def r_names(fit):
    """R's name and sign for each row of ``cov``."""
    names, signs = [], []
    for term in fit.terms:
        column, _, cut = term.replace("[", "").replace("]", "").partition(" at ")
        names.append(f"{cut}.{column}" if cut else column)
        signs.append(-1 if cut else 1)
    names += [cut + ".(Intercept)" * bool(fit.non_parallel) for cut in fit.cuts]
    return names, np.array(signs + [1] * len(fit.cuts))


def assert_errors(fit, expected):
    assert_allclose([*fit.se, *fit.thresholds_se], [expected[n] for n in r_names(fit)[0]], 1e-6)


def assert_agrees(fit, expected):
    assert (list(fit.classes), fit.n) == (expected["classes"], expected["n"])
    (names, signs), groups = r_names(fit), ("coef", "thresholds", "nominal")
    values, errors = (
        {name: value for key in groups for name, value in dict(expected.get(key + end, {})).items()}
        for end in ("", "_se")
    )
    assert sorted(names) == sorted(values)
    assert_allclose(signs * [*fit.coef, *fit.thresholds], [values[n] for n in names], 0, 1e-7)
    assert_errors(fit, errors)
    places = [expected["cov_order"].index(name) for name in names]
    cov = np.array(expected["cov"])[np.ix_(places, places)]
    assert_allclose(np.outer(signs, signs) * fit.cov, cov, 1e-6, 1e-9)
    assert_allclose(fit.loglik, expected["loglik"], 1e-8)
    for row in expected["predictions"]:
        ours = fit.probabilities(row["at"])
        assert_allclose(ours["estimate"], row["probability"], 0, 1e-7)
        assert_allclose(ours["se"], row["se"], 1e-6)
        one_row = {name: [value] for name, value in row["at"].items()}
        assert_allclose(fit.predict_proba(one_row)[0], row["probability"], 0, 1e-7)


@pytest.mark.filterwarnings("ignore:.*extrapolated")
@pytest.mark.parametrize("name", [*PARALLEL, "apistrat_logit_clustered"])
def test_parallel_slopes(shared_data, name):
    expected, ologit = as_in_r(shared_data, name)
    fit = ologit()
    assert_agrees(fit, expected)
    for key in ("loglik_null", "aic", "bic"):
        assert_allclose(getattr(fit, key), expected[key], 1e-8)
    assert_allclose(fit.null_test[1:], list(expected["null_test"].values()), 1e-6)
    assert_errors(ologit(cov_type="robust"), expected["robust"]["se"])
    if "clustered" in expected:
        assert_errors(ologit(cluster="dnum"), expected["clustered"]["se"])
    effects = fit.effects()
    for row in expected["effects"]:
        rows = (effects["variable"] == row["variable"]) & (effects["effect"] == row["effect"])
        assert_allclose(effects["estimate"][rows], row["estimate"], 0, 1e-7)
        assert_allclose(effects["se"][rows], row["se"], 1e-5)


@pytest.mark.parametrize("name", PARTIAL)
def test_partial_proportional_odds(shared_data, name):
    expected, ologit = as_in_r(shared_data, f"housing_{name}")
    names = expected["non_parallel"]
    fit = ologit(non_parallel=names)
    assert_agrees(fit, expected)
    for method in ("lr", "wald"):
        test = expected[f"{method}_test_of_proportional_odds"]
        for either in (fit, ologit()):
            ours = either.test_parallel(names, method=method)
            for key in ("chi2", "df", "p"):
                assert_allclose(ours[key], test[key], 1e-6)
