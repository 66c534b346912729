import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import null_space
from scipy.optimize import linprog

import polytomy as pt


def with_dummy(survey, never):
    return survey.assign(d=1.0 * (survey.flag & (survey.y != never)))


def test_a_dummy_that_is_never_1_in_a_class(survey):
    data = with_dummy(survey, "c")
    with pytest.warns(pt.SeparationWarning, match="Quasi-complete.*d -inf for class c.*firth"):
        result = pt.mlogit("y ~ x + d", data)
    assert result.separation == (("c", "d"),)
    assert (result.coef[1, 2], result.rrr[1, 2]) == (-np.inf, 0)
    for figures in (result.se, result.z, result.p, result.lower, result.upper):
        assert np.argwhere(~np.isfinite(figures)).tolist() == [[1, 2]]
    assert np.isnan(result.test()["p"]).tolist() == [False, True]
    assert np.isinf(result.contrast("b", "c")["estimate"]).tolist() == [False, False, True]
    nested = pt.mlogit("y ~ x", data)
    assert_allclose(result.test("d", method="lr")["chi2"], 2 * (result.loglik - nested.loglik))
    assert np.isnan(result.effects()["estimate"][::3]).tolist() == [False, True]
    assert "firth" in result.effects().notes[0]

    firth = pt.mlogit("y ~ x + d", data, method="firth")
    assert np.isfinite([firth.coef, firth.se]).all()
    assert np.isfinite(firth.effects()["se"]).all()
    assert firth.separation == result.separation


def test_the_finite_part_is_the_limit_of_nearly_separated_fits(survey):
    data = with_dummy(survey, "c")
    options = {"weights": "w", "weight_type": "sampling", "cov_type": "HC0"}
    with pytest.warns(pt.SeparationWarning):
        limit = pt.mlogit("y ~ x + d", data, **options)
    data.loc[400] = data.loc[0]
    data.loc[400, ["y", "d", "w"]] = "c", 1.0, 1e-6
    nearly = pt.mlogit("y ~ x + d", data, **options)
    finite = np.isfinite(limit.coef)
    assert nearly.coef[1, 2] < -15
    assert_allclose(limit.coef[finite], nearly.coef[finite], 1e-5)
    assert_allclose(limit.se[finite], nearly.se[finite], 1e-5)


@pytest.mark.parametrize("fit", [pt.mlogit, pt.ologit])
def test_near_separation_is_named(fit):
    """The rows with d = 1 lie so far out that their probabilities are all but 0 and 1."""
    rng = np.random.default_rng(0)
    x = np.append(rng.normal(size=100), [-12, 12])
    data = {"x": x, "d": 1 * (abs(x) > 10), "y": 1 * (2 * x + rng.logistic(size=102) > 0)}
    with pytest.warns(pt.DataWarning, match=r"Near separation: the data barely bounds d\b.*firth"):
        result = fit("y ~ x + d", data)
    assert result.separation == ()
    assert result.se.max() > 100
    assert "Near separation" in str(result)
    assert fit("y ~ x + d", data, method="firth").notes == ()


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x + almost_x", "y ~ I(x / 1e9)"])
def test_sharp_boundaries_collinear_terms_and_small_units_are_no_near_separation(formula):
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 20_000))
    data = {"x": x, "almost_x": x + 1e-6 * noise, "y": 100 * x + rng.logistic(size=len(x)) > 0}
    assert pt.mlogit(formula, data).notes == ()


def test_a_fault_in_the_reference_class_reaches_every_class(survey):
    with pytest.warns(pt.SeparationWarning, match="rules out class a in"):
        result = pt.mlogit("y ~ x + d", with_dummy(survey, "a"), "a")
    assert result.coef[:, 2].tolist() == [np.inf, np.inf]
    assert np.isfinite(result.contrast("b", "c")["se"]).all()


def test_complete_separation_names_the_term_at_fault(survey):
    survey["y"] = np.digitize(survey.age, [35, 55]) + 0
    survey["age"] += 10 * survey.y
    with pytest.warns(pt.SeparationWarning, match="Complete separation"):
        result = pt.mlogit("y ~ age + x + flag", survey, 0)
    assert (result.coef[:, 1] == np.inf).all()
    assert np.isnan(result.coef[:, 2:]).all()
    assert np.isnan(result.se).all()
    assert result.loglik == 0
    assert np.isfinite(pt.mlogit("y ~ age + x + flag", survey, method="firth").se).all()


def test_huge_coefficients_and_outliers_are_not_separation(survey, fitted):
    x = np.arange(1000.0)
    y = x >= 500
    y[[499, 500]] = True, False  # the only overlap
    steep = pt.mlogit("y ~ x", {"x": x, "y": y}, False)
    assert not steep.separation
    assert steep.coef[0, 0] < -500
    survey.loc[400] = survey.loc[0]
    survey.loc[400, ["y", "x"]] = "b", 999_999.0
    result = pt.mlogit("y ~ x + age + group", survey)
    assert_allclose([result.coef, result.se], [fitted.coef, fitted.se], 1e-4)


def hard_problem(seed):
    """Strong effects, a heavy-tailed column and counts: mostly separated, and badly conditioned."""
    rng = np.random.default_rng(seed)
    n, n_classes = rng.integers(12, 120), rng.integers(2, 6)
    data = {"a": rng.normal(size=n), "b": rng.integers(-2, 3, n), "c": rng.permutation(n) < n / 5}
    X = np.column_stack(list(data.values()))
    data["e"] = np.exp(rng.normal(size=n) * rng.choice([0.5, 3]))
    scores = X @ rng.normal(size=(3, n_classes)) * rng.choice([0.3, 1, 3, 30])
    data["y"] = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    data["y"][:n_classes] = range(n_classes)
    return data, rng.integers(1, rng.choice([2, 5, 1000]), n)


def test_firths_nested_fits_stay_nested():
    """With 50,000 observations the penalty hardly matters, so the two tests must nearly agree."""
    data, counts = hard_problem(45)
    with pytest.warns(pt.SeparationWarning):
        plain = pt.mlogit("y ~ a + b + c + e", data, 0, counts, weight_type="frequency")
    firth = pt.mlogit("y ~ a + b + c + e", data, 0, counts, weight_type="frequency", method="firth")
    assert_allclose(*(fit.test(method="lr")["chi2"][:3] for fit in (firth, plain)), 0.01)


def test_firth_works_where_the_plain_likelihood_is_too_flat():
    data, counts = hard_problem(37)
    with pytest.raises(pt.InputError, match="too flat"):
        pt.mlogit("y ~ a + b + c + e", data, 0, counts, weight_type="frequency")
    assert np.isfinite(
        pt.mlogit("y ~ a + b + c + e", data, 0, counts, weight_type="frequency", method="firth").se
    ).all()


def undetermined_by_one_big_program(X, y, n_classes):
    """Give each pair a slack of at most 1, and maximise their sum over separating directions."""
    unit = np.eye(n_classes)[:, 1:]
    pairs = [(x, own, k) for x, own in zip(X, y, strict=True) for k in range(n_classes) if k != own]
    A = np.array([np.kron(unit[own] - unit[k], x) for x, own, k in pairs])
    count, size = A.shape
    cost, bounds = np.r_[np.zeros(size), -np.ones(count)], [(None, None)] * size + [(0, 1)] * count
    slack = linprog(cost, np.hstack([-A, np.eye(count)]), np.zeros(count), bounds=bounds).x[size:]
    flat = null_space(np.vstack([A[slack < 0.5], np.zeros(size)]))
    return np.linalg.norm(flat, axis=1) > 1e-8


def small_problem(seed):
    rng = np.random.default_rng(seed)
    n, n_classes = rng.integers(12, 50), rng.integers(2, 5)
    X = np.column_stack([rng.normal(size=n), rng.integers(-2, 3, n), rng.permutation(n) < n / 4])
    scores = X @ rng.normal(size=(3, n_classes)) * rng.choice([0.3, 1, 3])
    y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    y[:n_classes] = range(n_classes)
    return X, y, n_classes


def check_against_the_program(seed):
    X, y, n_classes = small_problem(seed)
    data = {"y": y, "a": X[:, 0], "b": 1e3 * X[:, 1], "c": X[:, 2]}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pt.SeparationWarning)
        result = pt.mlogit("y ~ a + b + c", data, 0)
    expected = undetermined_by_one_big_program(np.column_stack([np.ones(len(y)), X]), y, n_classes)
    assert (~np.isfinite(result.coef.ravel()) == expected).all(), seed
    assert np.isinf(result.coef).any() == expected.any(), seed
    assert np.isfinite(pt.mlogit("y ~ a + b + c", data, method="firth").se).all(), seed
    return expected.any()


@pytest.mark.slow
def test_detection_equals_the_exact_linear_program():
    separated = [check_against_the_program(seed) for seed in range(40)]
    assert 10 < sum(separated) < 35
