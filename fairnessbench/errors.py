"""The one error that commands show as a message rather than a traceback."""

from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from pydantic import ValidationError


class InputError(ValueError):
    """Something the user can mend. The message names the cause; commands print it and exit 2."""

    @classmethod
    def from_validation(cls, subject: str, error: "ValidationError") -> Self:
        return cls(f"{subject}: {explain(error)}.")


def explain(error: "ValidationError") -> str:
    """Pydantic's first few complaints, on one line."""
    complaints = [
        (".".join(map(str, problem["loc"])), problem["msg"].removeprefix("Value error, "))
        for problem in error.errors()[:4]
    ]
    return "; ".join(f"`{place}`: {message}" if place else message for place, message in complaints)
