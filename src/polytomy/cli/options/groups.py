"""Let a command take a whole group of options as one argument."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any

Command = Callable[..., None]


def with_option_groups(command: Command) -> Command:
    """``command`` as typer needs it: each dataclass argument spread into an option a field."""
    groups: dict[str, Any] = {}
    flat: list[inspect.Parameter] = []
    for parameter in inspect.signature(command, eval_str=True).parameters.values():
        if dataclasses.is_dataclass(group := parameter.annotation):
            groups[parameter.name] = group
            flat += inspect.signature(groups[parameter.name]).parameters.values()
        else:
            flat.append(parameter)

    @functools.wraps(command)
    def gather(**options: Any) -> None:
        gathered = {
            name: group(
                **{field.name: options.pop(field.name) for field in dataclasses.fields(group)}
            )
            for name, group in groups.items()
        }
        command(**options, **gathered)

    by_keyword = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in flat]
    gather.__dict__["__signature__"] = inspect.Signature(by_keyword)
    gather.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return gather
