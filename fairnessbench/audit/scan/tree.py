"""Hierarchical bias-aware clustering (Misztal-Radecka and Indurkhya, 2021), with an error-guided split beside it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from math import ceil
from typing import Protocol

import numpy as np

from fairnessbench.audit.scan.features import Columns
from fairnessbench.audit.scan.geometric import Scale, find_centres, sample
from fairnessbench.audit.scan.guided import find_condition
from fairnessbench.audit.scan.models import SplitKind
from fairnessbench.eval.metrics import Array

MARGIN = 1e-5
SAMPLE_ROWS = 100_000  # the most that one split is chosen on
# A later split that looks at the loss must beat chance and matter, or it would only chip at a group once found.
LEAST_EVIDENCE = 6.0
LEAST_GAIN = 0.02  # as a share of what the splits so far explain


class Split(Protocol):
    @property
    def ways(self) -> int: ...
    def sides(self, columns: Columns, rows: Array) -> Array: ...
    def condition(self, columns: Columns, side: int) -> str: ...


@dataclass(frozen=True)
class Plan:
    split: SplitKind
    rounds: int
    min_size: int
    ways: int = 2
    splittable: int = 0  # the fewest rows of a cluster that may be split

    @classmethod
    def for_rows(cls, rows: int, split: SplitKind, rounds: int | None, min_size: int | None) -> "Plan":
        usual_size = max(ceil(rows / 100), min(30, rows // 10))
        return cls(split, rounds or (3 if split == "geometric" else 20), min_size or usual_size)


@dataclass(eq=False)
class Node:
    bias: float = 0.0
    spread: float = 0.0
    rule: tuple[str, ...] = ()
    split: Split | None = None
    children: list["Node"] = field(default_factory=list)


@dataclass(frozen=True)
class Tree:
    root: Node
    leaves: list[Node]  # by falling bias

    def assign(self, columns: Columns, rows: Array) -> Array:
        """Each row's cluster, which never depends on the other rows."""
        labels, waiting = np.zeros(len(rows), np.int16), [(self.root, np.arange(len(rows)))]
        while waiting:
            node, places = waiting.pop()
            if node.split:
                sides = node.split.sides(columns, rows[places])
                waiting += [(child, places.compress(sides == i)) for i, child in enumerate(node.children)]
            else:
                labels[places] = self.leaves.index(node)
        return labels


class Grower:
    """A higher loss is worse. A row whose loss is NaN is clustered, but enters no mean."""

    def __init__(self, columns: Columns, loss: Array, rows: Array, plan: Plan, random: np.random.Generator):
        self.columns, self.loss, self.rows, self.plan, self.random = columns, loss, rows, plan, random
        self.scale = Scale.learn(columns, sample(rows, SAMPLE_ROWS, random))
        counted = self._counted(rows)
        self.count, self.total, self.explained = len(counted), float(counted.sum()), 0.0

    def grow(self) -> tuple[Tree, Array]:
        """The tree, and the cluster of each of the rows."""
        root = Node()
        members, still_open = {root: self.rows}, [root]
        for _ in range(self.plan.rounds):
            if not still_open:
                break
            # Of equals, `max` gives the oldest. Rounding keeps the order of a sum from deciding.
            node = max(still_open, key=lambda each: float(f"{each.spread:.12g}"))
            still_open.remove(node)
            if parts := self._divide(node, members[node]):
                del members[node]
                members.update(zip(node.children, parts, strict=True))
                still_open += node.children
        leaves = sorted(members, key=lambda leaf: -leaf.bias)
        labels = np.zeros(len(self.loss), np.int16)
        for number, leaf in enumerate(leaves):
            labels[members[leaf]] = number
        return Tree(root, leaves), labels[self.rows]

    def _divide(self, node: Node, rows: Array) -> list[Array] | None:
        if len(rows) < max(self.plan.splittable, 2 * self.plan.min_size) or not self.columns:
            return None
        for split in self._candidates(rows, is_first=not node.rule):
            parts = self._parts(split, rows)
            losses = [self._counted(part) for part in parts]
            if min(map(len, parts)) < self.plan.min_size or not all(map(len, losses)):
                continue
            biases = [each.mean() - (self.total - each.sum()) / (self.count - len(each)) for each in losses]
            mean = sum(each.sum() for each in losses) / sum(map(len, losses))
            gain = sum(len(each) * (each.mean() - mean) ** 2 for each in losses)
            if max(biases) < node.bias + MARGIN:
                continue
            if self.plan.split != "geometric" and gain < LEAST_GAIN * self.explained:
                continue
            self.explained += gain
            node.split = split
            node.children = [
                Node(float(bias), float(each.std()), (*node.rule, split.condition(self.columns, side)))
                for side, (bias, each) in enumerate(zip(biases, losses, strict=True))
            ]
            return parts
        return None

    def _candidates(self, rows: Array, is_first: bool) -> list[Split]:
        """The best first. The first split needs no evidence, since the held-out rows will judge it."""
        centres = None
        if self.plan.split != "errors":
            centres = find_centres(self.columns, rows, self.scale, self.plan.ways, self.random)
        if self.plan.split == "geometric":
            return [centres] if centres else []
        judged = sample(rows.compress(~np.isnan(self.loss[rows])), SAMPLE_ROWS, self.random)
        if not len(losses := self.loss[judged]) or not np.ptp(losses):
            return []
        scores = (losses - losses.mean()) / losses.std()
        found = list(self._guided(rows, judged, scores))
        if centres:
            sides = centres.sides(self.columns, judged)
            chi_square = (np.bincount(sides, scores) ** 2 / np.maximum(np.bincount(sides), 1)).sum()
            found.append((chi_square - 2 * (centres.ways - 2), centres))
        found.sort(key=lambda each: -each[0])
        return [split for evidence, split in found if is_first or evidence >= LEAST_EVIDENCE]

    def _guided(self, rows: Array, judged: Array, scores: Array) -> Iterator[tuple[float, Split]]:
        """A side can hold its share of the judged rows and yet too few of all. Then more is asked."""
        for slack in (1, 1.2, 2, 4):
            fewest = slack * self.plan.min_size * len(judged) / len(rows)
            if not (best := find_condition(self.columns, judged, scores, fewest)):
                return
            size = np.count_nonzero(best[1].sides(self.columns, rows))
            if min(size, len(rows) - size) >= self.plan.min_size:
                yield best
                return

    def _parts(self, split: Split, rows: Array) -> list[Array]:
        sides = split.sides(self.columns, rows)
        return [rows.compress(sides == side) for side in range(split.ways)]

    def _counted(self, rows: Array) -> Array:
        losses = self.loss[rows]
        return losses.compress(~np.isnan(losses))
