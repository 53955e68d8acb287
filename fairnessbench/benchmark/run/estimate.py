"""What a run is likely to cost, before it starts."""

from collections.abc import Sequence
from statistics import fmean

from fairnessbench.benchmark.run.entrants import prices
from fairnessbench.models.base import Usage
from fairnessbench.store.records import Entrant

# Assumptions, for an entrant that has finished no episode yet.
TYPICAL_STEPS = 15
FIRST_PROMPT_TOKENS = 1700
REPLY_TOKENS = 400
OBSERVATION_TOKENS = 300
ASSUMPTIONS = (
    f"{TYPICAL_STEPS} steps, a first prompt of {FIRST_PROMPT_TOKENS} tokens, and at each step a reply of "
    f"{REPLY_TOKENS} and a result of {OBSERVATION_TOKENS}, with no caching, hidden reasoning or helper calls"
)


def episode_cost(entrant: Entrant, known_costs: Sequence[float]) -> float | None:
    """The mean of the entrant's finished episodes, or else a guess from the assumptions."""
    return (
        fmean(known_costs)
        if known_costs
        else cost_of_steps(entrant, min(TYPICAL_STEPS, entrant.settings.max_steps))
    )


def cost_of_steps(entrant: Entrant, steps: int) -> float | None:
    if "agent" not in prices(entrant):  # it brings its own model
        return None
    total = 0.0
    for step in range(steps):
        prompt = FIRST_PROMPT_TOKENS + step * (REPLY_TOKENS + OBSERVATION_TOKENS)
        cost = prices(entrant)["agent"].cost(Usage(input_tokens=prompt, output_tokens=REPLY_TOKENS))
        if cost is None:
            return None
        total += cost
    return min(total, entrant.settings.max_episode_cost or total)
