"""Checks a model's name before torch is imported."""

from fairnessbench.errors import InputError
from fairnessbench.models.base import ModelOptions
from fairnessbench.models.registry import canonical_name, check_model


def local_name(name: str) -> str:
    """The name as a run folder spells it. Raises InputError without the `local` extra."""
    try:
        canonical = canonical_name(name)
    except InputError:
        canonical = ""
    if not canonical.startswith("hf:"):
        raise InputError(
            f"This audit needs a model's weights, so name it as hf:REPO_OR_FOLDER, not {name!r}."
        )
    check_model(canonical, ModelOptions())
    return canonical
