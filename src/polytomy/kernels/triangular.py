"""Solves with a stack of Cholesky factors. SciPy's would hold the GIL."""

from polytomy.arrays import Floats
from polytomy.kernels.jit import kernel


@kernel
def solve_stack(span: tuple[int, int], factors: Floats, solutions: Floats) -> None:
    """Overwrite each line with ``inverse(U.T @ U)`` times it, for the upper triangle U."""
    size = solutions.shape[1]
    for k in range(span[0], span[1]):
        U, x = factors[k], solutions[k]
        for i in range(size):
            x[i] /= U[i, i]
            known, row, later = x[i], U[i, i + 1 :], x[i + 1 :]
            for j in range(len(later)):
                later[j] -= known * row[j]
        for i in range(size - 1, -1, -1):
            rest, row, later = x[i], U[i, i + 1 :], x[i + 1 :]
            for j in range(len(later)):
                rest -= row[j] * later[j]
            x[i] = rest / U[i, i]
