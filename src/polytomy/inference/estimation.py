"""From a sample to estimates and their covariance: all that tests and effects work from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from polytomy.arrays import Bools, Floats
from polytomy.inference.ascent import inverse_within
from polytomy.inference.basis import Basis, orthonormalise
from polytomy.inference.covariance import sandwich
from polytomy.inference.data.columns import among
from polytomy.inference.data.sample import Sample
from polytomy.inference.firth import fit_firth
from polytomy.inference.formulas.design import Design, plan_design
from polytomy.inference.formulas.formula import Formula
from polytomy.inference.likelihood import Likelihood
from polytomy.inference.limit import Limit
from polytomy.inference.maximum import approach, settle
from polytomy.inference.options import Options
from polytomy.inference.separation import Separation

# The share of a linear function that may lie along a direction and still be rounding error.
_NEGLIGIBLE = 1e-7
# The same for a sandwich variance, as a share of the classical one.
_NO_VARIANCE = 1e-12


@dataclass(frozen=True, eq=False)
class Estimates:
    """``theta`` and ``covariance`` are in the orthonormal basis."""

    formula: Formula
    options: Options
    sample: Sample
    design: Design
    basis: Basis
    likelihood: Likelihood
    constant: Floats  # (rank, 1): the coordinates of a column of ones; (rank, 0) if it has none
    theta: Floats
    covariance: Floats
    noise: Floats | None  # a sandwich below this is rounding error
    loglik: float
    shortfall: float  # what was minimised: minus loglik, with Firth's penalty if there is one
    separation: Separation | None  # of the data, whichever method was used

    @property
    def divergence(self) -> Separation | None:
        """The separation, unless Firth's penalty has made the estimates finite."""
        return None if self.options.method == "firth" else self.separation

    @cached_property
    def limit(self) -> Limit | None:
        return None if self.divergence is None else Limit(self.likelihood, self.divergence)

    @property
    def terms(self) -> list[str]:
        return [self.design.names[column] for column in self.basis.kept]

    def on_terms(self, contrasts: Floats) -> Floats:
        """The linear functions of theta that give each class contrast's coefficients."""
        return np.kron(contrasts, self.basis.to_terms)

    def variances(self, functions: Floats) -> Floats:
        """Of ``functions @ theta``. NaN where the scores cancel within every cluster."""
        variances = np.einsum("ij,ij->i", functions @ self.covariance, functions)
        if self.noise is not None:
            variances[variances < np.einsum("ij,ij->i", functions @ self.noise, functions)] = np.nan
        return np.asarray(np.maximum(variances, 0))

    def linear(self, functions: Floats) -> tuple[Floats, Floats]:
        """Estimates of ``functions @ theta``, and their covariance."""
        values, covariance = functions @ self.theta, functions @ self.covariance @ functions.T
        unknown = np.zeros(len(values), dtype=bool)
        if self.noise is not None:
            unknown = np.isnan(self.variances(functions))
        if self.divergence is not None:
            lost = undetermined(functions, self.divergence)
            values[lost] = limits(functions[lost], self.divergence)
            unknown |= lost
        covariance[unknown], covariance[:, unknown] = np.nan, np.nan
        return values, covariance


def undetermined(functions: Floats, separation: Separation) -> Bools:
    """Which of these linear functions of theta have no finite estimate."""
    along = np.linalg.norm(functions @ separation.flat, axis=1)
    return np.asarray(along > _NEGLIGIBLE * np.linalg.norm(functions, axis=1))


def limits(functions: Floats, separation: Separation) -> Floats:
    """Where undetermined functions go: to an infinity, or NaN if any value would do."""
    drift = functions @ separation.direction
    reach = np.linalg.norm(functions @ separation.flat, axis=1)
    moves = np.abs(drift) > _NEGLIGIBLE * reach * np.linalg.norm(separation.direction)
    return np.where(moves, np.copysign(np.inf, drift), np.nan)


def estimate(formula: Formula, sample: Sample, options: Options) -> Estimates:
    design = plan_design(formula, sample)
    basis, Z = _orthonormal_design(design, sample)
    n_classes = len(sample.outcome.levels)
    likelihood = Likelihood(Z, sample.outcome.codes, sample.weights, n_classes, options.threads)
    mean = Z.mean(axis=0)
    constant = mean[:, None] if np.allclose(Z @ mean, 1, 0, 1e-7) else np.empty((len(mean), 0))
    point, separation = approach(likelihood, _sparsity(design, basis, n_classes))
    if options.method == "firth":
        remote = separation is not None or inverse_within(point.information, None) is None
        start = null_theta(likelihood, constant) if remote else point.theta
        point, covariance = fit_firth(likelihood, start)
    else:
        point, covariance = settle(point, separation)
    noise = None
    if options.covariance != "classical":
        noise = covariance * (_NO_VARIANCE * sample.weights.sum() / sample.n)
        covariance = sandwich(point, covariance, sample, options.covariance)
    return Estimates(
        formula=formula,
        options=options,
        sample=sample,
        design=design,
        basis=basis,
        likelihood=likelihood,
        constant=constant,
        theta=point.theta,
        covariance=covariance,
        noise=noise,
        loglik=point.loglik,
        shortfall=point.shortfall,
        separation=separation,
    )


def null_theta(likelihood: Likelihood, constant: Floats) -> Floats:
    """The observed shares for every row; or equal shares, for a model with no constant."""
    totals = likelihood.class_totals
    return np.outer(np.log(totals[1:] / totals[0]), constant.sum(axis=1)).ravel()


def _orthonormal_design(design: Design, sample: Sample) -> tuple[Basis, Floats]:
    X = design.matrix(sample.columns, len(sample.rows))
    design.refuse_undefined(X, among(sample.rows, sample.place))
    return orthonormalise(X, design.has_intercept)


def _sparsity(design: Design, basis: Basis, n_classes: int) -> Floats:
    """From theta to the coefficients of standardised columns. The intercept is never at fault."""
    sizes = np.linalg.norm(basis.loadings[:, basis.kept], axis=0)
    standardised = (sizes[:, None] * basis.to_terms)[int(design.has_intercept) :]
    return np.kron(np.eye(n_classes - 1), standardised)
