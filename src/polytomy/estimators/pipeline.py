"""The Pipeline that a model with an encoder comes back as."""

from typing import Any

from sklearn import pipeline

_FORWARDED = (
    "predict_set",
    "abstains",
    "expected_costs",
    "votes",
    "pair_scores",
    "pair_proba",
    "diagnose",
)


class Pipeline(pipeline.Pipeline):  # type: ignore[misc]
    """scikit-learn's Pipeline, with its classifier's own methods, such as ``predict_set``.

    They take raw rows, as ``predict`` does.
    """

    def __getattr__(self, name: str) -> Any:
        if name not in _FORWARDED:
            # Also reached when a property raises AttributeError, whose message is then kept.
            return object.__getattribute__(self, name)
        method = getattr(self.steps[-1][1], name)

        def answer(X: Any) -> Any:
            return method(self[:-1].transform(X) if len(self) > 1 else X)

        answer.__doc__ = method.__doc__
        return answer

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *(name for name in _FORWARDED if hasattr(self, name))]
