"""Fitted models for other runtimes."""

from typing import TYPE_CHECKING, Any

from polytomy.errors import import_extra
from polytomy.estimators.persistence import learned_parts

if TYPE_CHECKING:
    import onnx
    import torch


def to_onnx(model: Any) -> "onnx.ModelProto":
    """A fitted model as an ONNX graph (opset 17) that computes in float64.

    Parameters
    ----------
    model : estimator
        A fitted polytomy classifier, or a Pipeline of a `TableEncoder` and one.

    Returns
    -------
    onnx.ModelProto
        Its input is ``X``, float64 of shape (n, p); or, with an encoder, one vector for each
        column, under that column's name. Its outputs are ``label`` and ``probabilities``, or
        ``votes`` under the vote rule; ``set`` for a `ConformalClassifier`; and ``abstain`` for a
        `DecisionClassifier` with ``min_confidence``.

    Raises
    ------
    InputError
        Naming what ONNX cannot reproduce: a date or text column, or another library's estimator.
    """
    import_extra("onnx", "onnx")
    from polytomy.storage.onnx.export import onnx_model

    return onnx_model(learned_parts(model, "exported"))


def to_torch(model: Any) -> "torch.nn.Module":
    """A fitted classifier as a module with the same probabilities, through which gradients flow.

    Parameters
    ----------
    model : estimator
        A fitted polytomy classifier that gives probabilities.

    Returns
    -------
    torch.nn.Module
        It maps (..., p) to (..., K), in the order of its ``classes``, and ``log_proba(X)`` gives
        the logarithms. ``predict``, ``abstains`` and ``predict_set`` give its decisions. Its
        parameters are float64 copies of the weights, on the CPU.

    Raises
    ------
    InputError
        For the vote rule, a `TableEncoder`, or another library's estimator.
    """
    import_extra("torch", "torch")
    from polytomy.storage.torch_module import Classifier

    return Classifier(learned_parts(model, "exported"))
