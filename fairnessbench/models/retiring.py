"""Which models their providers are retiring, as the installed SDKs mark them."""

import inspect
import re
from importlib import import_module


def retirement(model: str) -> str | None:
    """A sentence on it, if the SDK marks this `provider:model`."""
    provider, _, name = model.partition(":")
    if provider == "anthropic":
        date = (
            vars(import_module("anthropic.resources.messages.messages"))
            .get("DEPRECATED_MODELS", {})
            .get(name)
        )
    elif provider == "openai":
        date = _openai_date(name)
    else:
        return None
    return (
        date and f"The {provider} SDK gives {date} as the day that {name} shuts down. Choose a newer model."
    )


def _openai_date(name: str) -> str | None:
    """The dates stand only in a list in the type's docstring."""
    source = inspect.getsource(import_module("openai.types.shared.chat_model"))
    for item in source.partition("Deprecated values:")[2].split("\n- "):
        if f'"{name}"' in item and (date := re.search(r"shutdown\s+date:\s+([\d-]+)", item)):
            return date[1]
    return None
