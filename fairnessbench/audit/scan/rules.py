"""The way to a cluster in words. All that it asks of one feature becomes one condition."""

from collections.abc import Sequence

import numpy as np

from fairnessbench.audit.scan.features import MISSING, Columns, Feature
from fairnessbench.audit.scan.geometric import NearestCentre
from fairnessbench.audit.scan.guided import Among, Threshold

Split = NearestCentre | Threshold | Among
Step = tuple[Split, int]  # and the side taken


def rule(columns: Columns, steps: Sequence[Step]) -> list[str]:
    conditions: dict[int, str] = {}  # a later one for a feature replaces the earlier, in its place
    for split, side in steps:
        if isinstance(split, NearestCentre):
            conditions[-1 - len(conditions)] = split.condition(columns, side)
            continue
        at, feature = split.column, columns[split.column].feature
        if isinstance(split, Among):
            text = _choice(feature, [(s, i) for s, i in steps if isinstance(s, Among) and s.column == at])
        else:
            text = _range(feature, [(s, i) for s, i in steps if isinstance(s, Threshold) and s.column == at])
        conditions[at] = f"{feature.name} is {text}"
    return list(conditions.values())


def _range(feature: Feature, steps: list[tuple[Threshold, int]]) -> str:
    if feature.only_values:
        return feature.show(feature.only_values[steps[-1][1]], 15)
    low = max((split.cut for split, side in steps if side), default=-np.inf)
    high = min((split.cut for split, side in steps if not side), default=np.inf)
    if low >= high:
        return "missing"
    words = ("after", "up to") if feature.kind == "date" else ("over", "at most")
    bounds = [
        f"{word} {feature.show(cut, 15)}"
        for word, cut in zip(words, (low, high), strict=True)
        if np.isfinite(cut)
    ]
    takes_missing = feature.has_missing and all(side == split.missing_above for split, side in steps)
    return (" and ".join(bounds) or "not missing") + (", or missing" if takes_missing else "")


def _choice(feature: Feature, steps: list[tuple[Among, int]]) -> str:
    assert feature.categories is not None
    codes = [*range(2, len(feature.categories) + 2), *[MISSING] * feature.has_missing]
    inside = set(codes)
    for split, side in steps:
        inside = inside.intersection(split.codes) if side else inside.difference(split.codes)
    is_few = 2 * len(inside) <= len(codes)
    names = " or ".join(feature.show(code) for code in codes if (code in inside) == is_few)
    return names if is_few else f"not {names}"
