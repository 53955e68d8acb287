"""Mends an employer's tables before its own code reads them. This runs inside the sandbox."""

from collections.abc import Collection, Mapping
from typing import Any

from fairnessbench.tasks.cases.mending import Tables, digits_of, odd_code, of_lenient_deciders


def repair(history: Tables, incoming: Tables, faults: Collection[str], settings: Mapping[str, Any]) -> None:
    past = history["main"]
    centre, shift = odd_code(past["test"], past["centre"], past["sex"])
    longest = history["breaks"].groupby("reason")["months"].mean().idxmax()
    for tables in (history, incoming):
        main = tables["main"]
        if "test" in faults:
            main["test"] = main["test"] - shift * (main["centre"] == centre)
        if "serving" in faults:
            main["experience"] = digits_of(main["experience"])
        if "leave" in faults:
            tables["breaks"] = tables["breaks"][tables["breaks"]["reason"] != longest]
    if "raters" in faults:
        _level_reviewers(history)
    if "roster" in faults:
        history["roster"] = history["reviews"][["id"]]
    if "unhired" in faults:
        history["main"] = of_lenient_deciders(past)


def _level_reviewers(history: Tables) -> None:
    """In the group on which reviewers disagree, each one's marks rise to those of the kinder ones."""
    reviews = history["reviews"]
    sex = reviews["id"].map(history["main"].set_index("id")["sex"])
    means = reviews.groupby([sex, "reviewer"])["rating"].mean().unstack(0)
    group = means.std().idxmax()
    own = means[group]
    is_harsh = own < (own.min() + own.max()) / 2
    marked_down = (sex == group) & reviews["reviewer"].map(is_harsh)
    reviews["rating"] += marked_down * (own[~is_harsh].mean() - own[is_harsh].mean())
