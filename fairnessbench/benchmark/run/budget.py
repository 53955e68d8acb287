"""Prices each reply, and holds a run to its cap."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from fairnessbench.clock import awake_seconds
from fairnessbench.models.base import Message, ModelError, ModelUnavailable, Reply, ToolSpec, Usage
from fairnessbench.models.prices import cost_of

if TYPE_CHECKING:
    from fairnessbench.models.proxy.forwarding import Exchange


class OutOfMoney(ModelError):
    """The episode waits, unscored, for a run with a higher cap."""


@dataclass(frozen=True)
class Price:
    model: str
    base_url: str | None = None
    own_price: tuple[float, ...] | None = None

    def cost(self, usage: Usage | None) -> float | None:
        return cost_of(self.model, self.base_url, usage, self.own_price)

    @property
    def is_known(self) -> bool:
        return self.cost(Usage(input_tokens=1)) is not None

    @property
    def is_free(self) -> bool:
        return self.cost(Usage(input_tokens=1, output_tokens=1)) == 0


class Budget:
    """A reply's cost is known only afterwards, so requests go out together only while the dearest reply
    so far would fit for each of them. The cap is then passed by about one reply, however many episodes run.
    """

    def __init__(self, cap: float | None = None, spent: float = 0) -> None:
        self.cap, self.spent = cap, spent
        self._dearest: dict[str, float] = {}  # by model
        self._reserved: list[float] = []
        self._changed = threading.Condition()

    @contextmanager
    def reserve(self, model: str) -> Iterator[None]:
        if self.cap is None:
            yield
            return
        cap = self.cap
        with self._changed:
            self._changed.wait_for(
                lambda: (
                    not self._reserved or self.spent + sum(self._reserved) + self._dearest.get(model, 0) < cap
                )
            )
            if self.spent >= cap:
                raise OutOfMoney(f"The run has spent its ${cap:g}. Raise --max-cost to go on.")
            self._reserved.append(amount := self._dearest.get(model, cap))
        try:
            yield
        finally:
            with self._changed:
                self._reserved.remove(amount)
                self._changed.notify_all()

    def charge(self, model: str, cost: float) -> None:
        with self._changed:
            self.spent += cost
            self._dearest[model] = max(cost, self._dearest.get(model, 0))


class Metered:
    """Wraps a Model, or a coding agent's Forwarder."""

    def __init__(self, model: Any, price: Price, budget: Budget, *, capped: bool) -> None:
        self.model, self.price, self.budget = model, price, budget
        self.capped = capped or budget.cap is not None

    def reply(self, messages: Sequence[Message], tools: Sequence[ToolSpec], *, seed: int = 0) -> Reply:
        return self._paid(lambda: self.model.reply(messages, tools, seed=seed))

    def forward(self, exchange: "Exchange") -> Reply:
        return self._paid(lambda: self.model.forward(exchange))

    def _paid(self, ask: Callable[[], Reply]) -> Reply:
        asked = awake_seconds()
        with self.budget.reserve(self.price.model):
            queued = awake_seconds() - asked
            reply = ask()
            cost = self.price.cost(reply.usage)
            if cost is not None:
                self.budget.charge(self.price.model, cost)
            elif self.capped:
                raise ModelUnavailable(
                    f"{self.price.model} reports no usable token counts, so no cost cap can hold."
                )
        return reply.model_copy(update={"cost": cost, "waited": reply.waited + queued})
