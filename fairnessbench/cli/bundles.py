"""Lets a command take a whole bundle of options as one parameter."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

Command = Callable[..., None]


def bundle(name: str, build: Callable[..., object]) -> Callable[[Command], Command]:
    """On the command line, the parameter `name` becomes the parameters of `build`, whose result it receives."""
    parts = inspect.signature(build).parameters

    def decorate(command: Command) -> Command:
        @wraps(command)
        def with_bundle(**given: Any) -> None:
            built = build(**{part: given.pop(part) for part in parts})
            command(**given, **{name: built})

        own = [each for each in inspect.signature(command).parameters.values() if each.name != name]
        parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in (*own, *parts.values())]
        with_bundle.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        with_bundle.__annotations__ = {each.name: each.annotation for each in parameters}
        return with_bundle

    return decorate
