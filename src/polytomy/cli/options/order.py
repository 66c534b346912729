"""``--order``, and the order of a file's classes without it."""

import math
from collections.abc import Sequence
from typing import Annotated, Any

from polytomy.cli.options.common import MODEL, listed, option
from polytomy.cli.output.console import notice
from polytomy.errors import InputError

Order = Annotated[
    list[str] | None,
    option(
        MODEL,
        "The classes from lowest to highest; else as the file declares, or by number.",
        metavar="A,B,C",
    ),
]


def named_classes(order: list[str] | None) -> list[str] | None:
    """``--order`` is one list with commas, or is repeated for each class."""
    return listed(order[0]) if order and len(order) == 1 else order or None


def class_order(
    order: list[str] | None, declared: Sequence[str] | None, labels: list[Any]
) -> list[object] | None:
    """The distinct ``labels``, lowest first. None for words with no order."""
    import numpy as np

    from polytomy.io.names import listing, quote
    from polytomy.preprocessing.target import class_indices

    classes, names = np.array(labels, dtype=object), named_classes(order) or declared
    if names is None:
        return _by_number(labels)
    places = class_indices(np.array(names, dtype=object), classes).tolist()
    absent = [name for name, place in zip(names, places, strict=True) if place < 0]
    places = [place for place in places if place >= 0]
    if lacking := [label for place, label in enumerate(labels) if place not in places]:
        if not order:
            return None
        unknown = f", and no row has {listing(absent)}" if absent else ""
        raise InputError(f"--order lacks {listing(lacking)}{unknown}. List every class.")
    if len(places) > len(labels):
        twice = labels[max(places, key=places.count)]
        raise InputError(f"--order has {quote(str(twice))} twice. List each class once.")
    if order and absent:
        notice(f"No row has {listing(absent)}, so the order goes without.")
    return [labels[place] for place in places]


def _by_number(labels: list[str | int]) -> list[object] | None:
    """Labels such as 2.5 and 10 are kept as text, which sorts wrongly."""
    if not isinstance(labels[0], str):
        return [*labels]
    try:
        numbers = {float(label): label for label in labels}
    except ValueError:
        return None
    if len(numbers) < len(labels) or any(map(math.isnan, numbers)):
        return None
    return [numbers[number] for number in sorted(numbers)]
