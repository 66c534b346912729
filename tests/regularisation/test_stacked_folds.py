"""Folds fitted all at once must score as folds fitted alone do."""

import numpy as np
import pytest
from scipy.special import expit, log_softmax, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold
from sklearn.multiclass import OneVsRestClassifier

import polytomy as pt
from polytomy.fitting.base import Settings, TrainingSet
from polytomy.fitting.cv_path.stack import Stack
from polytomy.fitting.linear import build_problem
from polytomy.problem.fused_loss import FusedLoss
from polytomy.solvers.lbfgs import Lbfgs


@pytest.fixture
def proofs(monkeypatch):
    """Whether each call of the stacked solver succeeded."""
    outcomes, fit = [], Stack.fit

    def recorded(*arguments):
        solved = fit(*arguments)
        outcomes.append(solved is not None)
        return solved

    monkeypatch.setattr(Stack, "fit", recorded)
    monkeypatch.setattr("polytomy.fitting.choose_solver.SMALL_NEWTON", 0)
    return outcomes


def problem(K, n=500, p=9):
    rng = np.random.default_rng(K)
    X = rng.normal(size=(n, p))
    return X, (X[:, :3] @ rng.normal(size=(3, K)) + rng.gumbel(size=(n, K))).argmax(1)


@pytest.mark.parametrize("size", [0.1, 30])
@pytest.mark.parametrize(("K", "coupled"), [(2, False), (3, True), (70, False), (70, True)])
def test_the_pass_equals_the_formulas(K, coupled, size):
    rng = np.random.default_rng(0)
    X, y, weights = rng.normal(size=(250, 6)), np.arange(250) % K, rng.random((3, 250))
    data = TrainingSet(X, y, np.ones(250), K)
    linear = build_problem(data, Settings(), "softmax" if coupled else "ovr", compiled=True)
    coef, folds = size * rng.normal(size=(2, 1 if K == 2 else K, 7)), np.array([2, 0])
    values, gradients = FusedLoss(linear.with_ridge(1.0), weights).evaluate(coef, folds)
    rows = np.column_stack([X - linear.scale.centre, np.ones(250)]) * linear.scale.factor
    labels = np.eye(K)[y][:, -coef.shape[1] :]
    for own, weight, value, gradient in zip(coef, weights[folds], values, gradients, strict=True):
        scores = rows @ own.T
        if coupled:
            losses, proba = -labels * log_softmax(scores, axis=1), softmax(scores, axis=1)
        else:
            losses, proba = np.logaddexp(0, scores) - labels * scores, expit(scores)
        assert value == pytest.approx(weight @ losses.sum(axis=1), rel=1e-6)
        np.testing.assert_allclose(gradient, ((proba - labels).T * weight) @ rows, atol=2e-4)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(
    ("classifier", "K"),
    [(pt.SoftmaxClassifier, 2), (pt.SoftmaxClassifier, 4), (pt.OvRClassifier, 3)],
)
def test_the_scores_are_those_of_scikit_learn(proofs, classifier, K, fit_intercept):
    X, y = problem(K)
    X += 1
    rng = np.random.default_rng(0)
    drawn = [rng.integers(0, 500, 500) for _ in range(2)]  # with repeats, as a bootstrap has
    folds = [(train, np.setdiff1d(np.arange(500), train)) for train in drawn]
    model = classifier(C="cv", cv=folds, fit_intercept=fit_intercept).fit(X, y, np.full(500, 0.3))
    assert proofs == [True] * len(model.path_.Cs)
    for C, scores in zip(model.path_.Cs, model.path_.scores.T, strict=True):
        peer = LogisticRegression(C=0.3 * C, fit_intercept=fit_intercept, solver="newton-cholesky")
        peer.set_params(tol=1e-8)
        peer = OneVsRestClassifier(peer) if classifier is pt.OvRClassifier else peer
        expected = [log_loss(y[b], peer.fit(X[a], y[a]).predict_proba(X[b])) for a, b in folds]
        np.testing.assert_allclose(scores, expected, rtol=1e-3)


@pytest.mark.parametrize("hard", ["outliers", "separable", "scales"])
def test_hard_rows_choose_as_exact_fits_do(proofs, hard):
    X, y = problem(3)
    if hard == "outliers":
        X[:4, :4] += 1e5 * np.eye(4)
    elif hard == "separable":
        X[:, :3] += 12 * np.eye(3)[y]
    else:
        X = X * np.logspace(-3, 5, 9) + 1e7
    folds = KFold(3, shuffle=True, random_state=0)
    quick = pt.SoftmaxClassifier("cv", cv=folds).fit(X, y)
    assert proofs
    exact = pt.SoftmaxClassifier("cv", cv=folds, tol=1e-10).fit(X, y)
    assert quick.C_ == exact.C_
    # Under a far stronger penalty, a held-out outlier magnifies what no objective can see.
    near = [m.path_.scores[:, m.path_.Cs > exact.C_ / 1000] for m in (quick, exact)]
    np.testing.assert_allclose(*near, rtol=3e-3)


@pytest.mark.parametrize(("share", "arrives"), [(0.0, False), (0.1, True)])
def test_a_preconditioner_that_hides_a_direction_proves_nothing(share, arrives):
    data = TrainingSet(np.array([[-1.0], [1.0]]), np.arange(2), np.ones(2), 2)
    ridge = build_problem(data, Settings(), "softmax", compiled=False).with_ridge(1.0)
    search = Lbfgs(ridge, np.ones((1, 2)), lambda gradient: gradient * [[share], [1]])
    for _ in range(30):
        if not search.is_within(1e-4):
            search.tell(1 + (search.trial**2).sum() / 2, search.trial)
    assert search.is_within(1e-4) == (np.abs(search.coef).max() < 0.01) == arrives
