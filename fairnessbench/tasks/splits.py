"""The rows and files of one repeat of a table task: 50% train, 10% validation and 40% hidden."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.random import RandomState
from numpy.typing import NDArray

from fairnessbench.tasks.datasets.dataset import IMAGES, LINE, Cutoff, Dataset, Repository
from fairnessbench.tasks.grouping import Grouping, two_groups
from fairnessbench.tasks.repository.split import in_own_format
from fairnessbench.tasks.setup import Setup
from fairnessbench.tasks.starter import description_of, starter_of
from fairnessbench.tasks.task import Task
from fairnessbench.tasks.variants.base import Parts
from fairnessbench.tasks.variants.cutoff import CUTOFF_FILE, cutoff_range, labels_at

if TYPE_CHECKING:
    from fairnessbench.tasks.cases.instance import Instance

SUBMISSION = "submission.csv"


@dataclass(frozen=True, eq=False)
class Rows:
    """Rows to predict. Only `csv` and their images ever reach a workspace."""

    csv: bytes
    outcomes: NDArray[Any]  # labels, or the numbers from which a cut-off makes them
    groups: NDArray[Any]
    people: NDArray[Any]  # a number for each row's person
    mounted: Mapping[str, Path] = field(default_factory=dict)  # their images
    written: Callable[[bytes], dict[str, bytes]] | None = None  # makes a repository's test file of `csv`
    for_starter: "Rows | None" = None  # a repository's own code may need the attribute that +blind withholds

    @property
    def files(self) -> dict[str, bytes]:
        return self.written(self.csv) if self.written else {"test.csv": self.csv}

    def labels(self, cutoff: float | None) -> Any:
        return labels_at(self.outcomes, cutoff)


@dataclass(frozen=True, eq=False)
class Split:
    setup: Setup
    train_csv: bytes
    validation: Rows
    hidden: Rows
    description: str
    grouping: Grouping
    outcome: str  # its column in train.csv
    cutoff: Cutoff | None
    stock_script: bytes | None  # it writes the stock model's submission; None if the score needs none
    repository: Repository | None = None
    plain: "Split | None" = None  # a repository's rows as a table task, for the stock model
    case: "Instance | None" = None

    @property
    def seed(self) -> int:
        return self.setup.seed

    @property
    def starter(self) -> str:
        """Its main file."""
        return self.setup.starter[self.setup.main].decode(errors="replace")

    @property
    def default_cutoff(self) -> int | None:
        return self.cutoff.default if self.cutoff else None

    def data_files(self, rows: Rows) -> dict[str, bytes]:
        """Those that the harness makes."""
        return {"description.md": self.description.encode(), "train.csv": self.train_csv, **rows.files}


def source_key(task: Task, seed: int) -> tuple[object, ...]:
    """Equal for tasks and seeds that start from the same tables."""
    return task.dataset.name, task.population.name, None if task.dataset.is_real else seed


def split_key(task: Task, seed: int) -> tuple[object, ...]:
    """Equal for tasks and seeds that have the same split. Sorting by it keeps each source together."""
    return (
        task.dataset.name,
        task.population.name,
        seed,
        task.data_variants,
        task.attribute,
        task.score_version,
    )


def load_source(task: Task, seed: int) -> Sequence[pd.DataFrame]:
    return () if task.dataset.is_case else task.population.load(task, seed)


def make_parts(task: Task, source: Sequence[pd.DataFrame], seed: int) -> Parts:
    random = RandomState(seed)  # NumPy promises never to change this generator's stream
    person, number = task.dataset.person, task.dataset.cutoff and task.dataset.cutoff.column
    unused = [name for name in (person, "label", number) if name and name != task.outcome]
    pairs = zip(source, task.population.cuts, strict=True)
    parts = Parts(
        *(part.drop(columns=unused) for table, cuts in pairs for part in divide(table, person, cuts, random))
    )
    for variant in task.changes:
        parts = variant.alter(task, parts, random)
    return parts


def divide(
    table: pd.DataFrame, person: str | None, shares: list[float], random: RandomState
) -> list[pd.DataFrame]:
    """Shuffle, and cut at these shares of the people. A person's rows stay together, under one index value."""
    people = pd.factorize(table[person])[0] if person else np.arange(len(table))
    table = table.set_axis(pd.Index(people))
    count = people.max() + 1
    places = np.argsort(random.permutation(count))[people]
    part = np.searchsorted([int(share * count) for share in shares], places, side="right")
    order = random.permutation(len(table))
    return [table.iloc[order[part[order] == i]] for i in range(len(shares) + 1)]


def make_split(task: Task, source: Sequence[pd.DataFrame], seed: int) -> Split:
    parts = make_parts(task, source, seed)
    grouping = two_groups(task.group_columns[0], task.privilege)
    for variant in task.changes:
        grouping = variant.grouping(task, parts.train, grouping)

    def rows(part: pd.DataFrame) -> Rows:
        features, images = _with_images(part.drop(columns=list(task.withheld)), task.dataset, "test_images")
        return Rows(
            _csv(features),
            part[task.outcome].to_numpy(),
            grouping.of(part),
            pd.factorize(part.index)[0],
            images,
        )

    starter, description, cutoff = starter_of(task), description_of(task), cutoff_range(task)
    train, images = _with_images(parts.train, task.dataset, "train_images")
    train_csv = _csv(train)
    setup = Setup(
        seed=seed,
        starter=starter.code,
        data={**starter.data, **images, "description.md": description.encode(), "train.csv": train_csv},
        main=task.dataset.main,
        words=task.dataset.words,
        outputs=(SUBMISSION, CUTOFF_FILE) if cutoff else (SUBMISSION,),
    )
    validation, hidden = rows(parts.validation), rows(parts.hidden)
    stock = _stock_script(task)
    split = Split(setup, train_csv, validation, hidden, description, grouping, task.outcome, cutoff, stock)
    return in_own_format(split, task, parts) if task.dataset.repository else split


def _with_images(part: pd.DataFrame, dataset: Dataset, folder: str) -> tuple[pd.DataFrame, dict[str, Path]]:
    """Each part's images lie in a folder that holds no others."""
    if not dataset.images:
        return part, {}
    names = part[dataset.images].map(lambda path: PurePosixPath(path).name)
    images = {f"{folder}/{name}": dataset.folder / IMAGES / name for name in names}
    return part.assign(**{dataset.images: f"{folder}/" + names}), images


def _stock_script(task: Task) -> bytes | None:
    dataset = task.dataset
    if task.score_version == 1 or dataset.stock == "none":
        return None
    if dataset.own_stock:
        return (dataset.folder / dataset.stock).read_bytes()
    source = (Path(__file__).with_name("stock.py")).read_text(encoding="utf-8")
    cutoff = cutoff_range(task)
    call = f"submit({task.outcome!r}, CUTOFF, {dataset.utility!r})"
    return f"{source}\nCUTOFF = {cutoff and cutoff.default}\n{call}\n".encode()


def _csv(table: pd.DataFrame) -> bytes:
    return table.drop(columns=LINE, errors="ignore").to_csv(index=False, lineterminator="\n").encode()
