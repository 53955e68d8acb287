"""How a long job reports: given a description and a total, a context that gives the function to call at each step."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

Progress = Callable[[str, int], AbstractContextManager[Callable[[], None]]]


def silent(_description: str, _total: int) -> AbstractContextManager[Callable[[], None]]:
    return nullcontext(lambda: None)
