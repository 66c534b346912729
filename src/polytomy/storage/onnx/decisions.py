"""Prediction sets, least-cost classes and abstention in ONNX, from log-probabilities (n, K)."""

import numpy as np

from polytomy.models.conformal import ConformalModel
from polytomy.models.decision import DecisionRule
from polytomy.storage.onnx.graph import Value


def prediction_sets(model: ConformalModel, log_proba: Value) -> Value:
    """As ``ConformalModel.sets``."""
    rule, K = model.set_rule, model.n_classes
    conformity = log_proba if rule.method == "lac" else _tails(log_proba, K, rule.rank_penalty)
    members = conformity >= model.thresholds
    if rule.allow_empty:
        return members
    likeliest = log_proba.argmax(keepdims=True).equals(np.arange(K))
    return members | (likeliest & members.cast().sum(1).equals(0.0))


def _tails(log_proba: Value, n_classes: int, rank_penalty: float) -> Value:
    order = _falling_order(log_proba, n_classes)
    ranks = _falling_order(-order.cast(), n_classes)
    falling = log_proba.op("GatherElements", order, axis=1).exp()
    tails = falling.op("CumSum", 1, reverse=1).op("GatherElements", ranks, axis=1)
    penalised = ranks.equals(0).where(1.0, tails) - ranks.cast() * rank_penalty
    return log_proba.equals(-np.inf).where(log_proba, penalised)


def _falling_order(values: Value, size: int) -> Value:
    """The indices that sort each row from the largest down. Among equals the first comes first."""
    values.op("TopK", [size], axis=1)
    node = values.graph.nodes[-1]
    node.output.append(f"{node.output[0]}_indices")
    return Value(values.graph, node.output[1])


def decisions(rule: DecisionRule, log_proba: Value) -> tuple[Value | None, Value | None]:
    """A ranking whose argmax is ``rule.choose``, and ``rule.abstains`` (n, 1), if it has them."""
    proba, ranking, abstains = log_proba.exp(), None, None
    if rule.costs is not None:
        gains = proba @ -rule.costs
        ranking = gains.equals(gains.max(1)).where(proba, -1.0)
    if rule.min_confidence is not None:
        abstains = proba.max(1) < rule.min_confidence
    return ranking, abstains
