"""A formula as an outcome and terms. formulaic expands the operators, and evaluates nothing."""

import ast
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from formulaic import Formula as Expanded
from formulaic import SimpleFormula
from formulaic.errors import FormulaicError

from polytomy.errors import InputError
from polytomy.inference.data.columns import require
from polytomy.inference.formulas.expressions import QUOTED, Expression, Reader

# What users of Stata and R may write, and what to tell them.
_HABITS = {
    r"\b(i|c|ib\d+)\.\w|#": "Stata's i.x is C(x) here, c.x is x, a#b is a:b and a##b is a * b.",
    r"\b(factor|relevel)\(": "For a factor, write C(x) or C(x, base='level').",
    r"\b(ns|rcs)\(": "For a natural cubic spline, write cr(x, df=4).",
    r"\boffset\(": "Offsets are not supported.",
    r"1\s*\|": "Random effects are not supported. For correlated rows, name a cluster column.",
}


@dataclass(frozen=True, eq=False)
class Factor:
    """One side of an interaction. ``C(x)`` is the column ``x``, marked as categorical."""

    label: str
    expression: Expression
    categorical: bool = False
    base: Any = None

    @property
    def column(self) -> str | None:
        """The column's name, if the factor is a column as it stands."""
        return self.expression.value if self.expression.operation == "column" else None


@dataclass(frozen=True, eq=False)
class Formula:
    """``terms`` are products of factors, the simplest first. The intercept is the empty one."""

    text: str
    outcome: str
    terms: tuple[tuple[Factor, ...], ...]

    @property
    def factors(self) -> list[Factor]:
        return list(dict.fromkeys(factor for term in self.terms for factor in term))

    @property
    def variables(self) -> list[str]:
        return variables_of(self.factors)

    @property
    def marked(self) -> list[str]:
        """The variables inside ``C()``."""
        return variables_of([factor for factor in self.factors if factor.categorical])


def variables_of(factors: Sequence[Factor]) -> list[str]:
    return list(dict.fromkeys(name for factor in factors for name in factor.expression.variables))


def names_in(text: str) -> list[str]:
    """The words of a formula that could be columns: not functions, options or quoted text."""
    words = re.findall(rf"{QUOTED}|[\w.]+(?:\s*\(|\s*=(?!=))?", str(text))
    return [word.strip("`") for word in words if word[-1] not in "(=\"'"]


def parse_formula(text: str, names: Sequence[str], reserved: Collection[str] = ()) -> Formula:
    """Read ``text`` against the columns ``names``. A dot stands for those not ``reserved``."""
    try:
        return _parse(text, names, [name for name in names if name not in reserved])
    except InputError as error:
        hints = [hint for habit, hint in _HABITS.items() if re.search(habit, text)]
        raise InputError(" ".join([str(error), *hints])) from None


def _parse(text: str, names: Sequence[str], available: list[str]) -> Formula:
    left, right = _sides(text, available)
    outcomes = [_factor(part, names) for term in left for part in _parts(term)]
    if len(outcomes) != 1 or outcomes[0].column is None:
        raise InputError(f"The left of ~ must be one column, the outcome, in {text!r}.")
    if outcomes[0].base is not None:
        raise InputError("Name the reference class with the option 'reference', not in C().")
    factors = {part.expr: _factor(part, names) for term in right for part in _parts(term)}
    terms = tuple(tuple(factors[part.expr] for part in _parts(term)) for term in right)
    formula = Formula(text, outcomes[0].column, terms)
    if not terms:
        raise InputError(f"{text!r} has no terms. For the intercept alone, write '~ 1'.")
    if formula.outcome in formula.variables:
        raise InputError(f"The outcome {formula.outcome!r} is on both sides of ~. Remove one.")
    # Taking away a misspelt name would take away nothing, in silence. So try adding it.
    added = re.sub(f"({QUOTED})|-", lambda found: found[1] or "+", text)
    for term in _sides(added, available)[1] if added != text else ():
        for part in _parts(term):
            _factor(part, names)
    return formula


def _sides(text: str, available: list[str]) -> tuple[Any, Any]:
    try:
        whole = Expanded(text, _context={"__formulaic_variables_available__": available})
    except (FormulaicError, SyntaxError, ValueError, LookupError, RecursionError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(
            f"Cannot read the formula {text!r}: {reason} "
            "A name with spaces or signs goes in backticks, as in `blood type`."
        ) from None
    sides = getattr(whole, "lhs", None), getattr(whole, "rhs", None)
    if not all(isinstance(side, SimpleFormula) for side in sides):
        raise InputError(f"Write the formula as 'outcome ~ a + b'; got {text!r}.")
    _refuse_bare_powers(text)
    return sides


def _refuse_bare_powers(text: str) -> None:
    """``x**2`` crosses x with itself, which is x: the square would be lost in silence."""
    in_call, after_name = [False], False
    for token in re.findall(r"[\w.]+\(?|\*\*|\S", re.sub(QUOTED, "x", text)):
        if token in ("**", "^") and after_name and not in_call[-1]:
            raise InputError(f"In {text!r}, a power must be wrapped, as in I(x**2).")
        after_name = token[-1].isalnum() or token[-1] == "_"
        if token[-1] in "({":
            in_call.append(in_call[-1] or token != "(")
        elif token in ")}" and in_call[1:]:
            after_name = in_call.pop()


def _parts(term: Any) -> list[Any]:
    return [
        part for part in term.factors if (part.expr, part.eval_method.value) != ("1", "literal")
    ]


def _factor(part: Any, names: Sequence[str]) -> Factor:
    if part.eval_method.value == "lookup":
        require(part.expr, names, "The data has no column")
        return Factor(part.expr, Expression("column", value=part.expr))
    reader = Reader(part.expr, names)
    if isinstance(reader.root, ast.Call) and ast.unparse(reader.root.func) == "C":
        return _categorical(reader, reader.root)
    expression = reader.expression(reader.root)
    if not expression.variables:
        raise InputError(f"{part.expr!r} in the formula uses no column. Remove it.")
    if any(inner.operation in ("bs", "cr", "poly") for inner in list(expression.walk())[1:]):
        raise InputError(f"In {part.expr!r}, a polynomial or spline must be outermost.")
    return Factor(part.expr, expression)


def _categorical(reader: Reader, call: ast.Call) -> Factor:
    """``C(x)``, with a base level in our spelling, patsy's or formulaic's."""
    column = reader.expression(call.args[0]) if call.args else None
    options = [*call.args[1:], *(word.value for word in call.keywords)]
    named = [word.arg for word in call.keywords]
    match options:
        case [ast.Call(func=func, args=args, keywords=words)] if ast.unparse(func) in (
            "Treatment",
            "contr.treatment",
        ):
            options = [*args, *(word.value for word in words)]
        case [ast.Call() | ast.Attribute() | ast.Name()]:
            column = None
    if column is None or column.operation != "column" or options[1:] or named not in ([], ["base"]):
        raise InputError(
            f"Cannot use {reader.text!r}. Write C(column) or C(column, base='level'): "
            "levels are always compared with a base level."
        )
    return Factor(column.value, column, True, reader.literal(options[0]) if options else None)
