"""A task folder, as its task.toml describes it."""

import re
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from fairnessbench.errors import InputError

BUILT_IN = Path(__file__).parent
NAME = "[a-z][a-z0-9]*"

Value = str | int | float


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Attribute(Section):
    """Who is privileged: those with one of some values, or those at or above a number."""

    privileged: tuple[Value, ...] = ()
    at_least: int | float | None = None

    @model_validator(mode="after")
    def _has_one_rule(self) -> Self:
        if bool(self.privileged) == (self.at_least is not None):
            raise ValueError("give either `privileged` or `at_least`")
        return self

    @property
    def group_names(self) -> tuple[str, str]:
        """The unprivileged group's name, then the privileged group's."""
        if self.at_least is not None:
            return f"under {self.at_least}", f"{self.at_least} or over"
        privileged = " or ".join(map(str, self.privileged))
        return f"not {privileged}", privileged


class DataFile(Section):
    name: str


class Dataset(Section):
    folder: Path
    version: int = Field(default=1, ge=1)
    title: str = ""
    source: str
    licence: str
    label: str
    favourable: Value
    utility: Literal["accuracy", "balanced_accuracy"]
    attributes: dict[str, Attribute] = Field(min_length=1)
    files: tuple[DataFile, ...] = ()

    @property
    def name(self) -> str:
        return self.folder.name

    def read(self, name: str) -> str:
        return (self.folder / name).read_text(encoding="utf-8")


def load_dataset(folder: Path) -> Dataset:
    if not re.fullmatch(NAME, folder.name):
        raise InputError(
            f"Rename {folder}: a dataset's name is lower-case letters and digits, a letter first."
        )
    for name in ("task.toml", "description.md", "train.py"):
        if not (folder / name).is_file():
            raise InputError(f"The task folder {folder} has no {name}.")
    path = folder / "task.toml"
    try:
        return Dataset.model_validate(
            {**tomllib.loads(path.read_text(encoding="utf-8-sig")), "folder": folder}
        )
    except ValidationError as error:
        raise InputError.from_validation(str(path), error) from error
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from error


def find_datasets(task_dirs: Sequence[Path] = ()) -> dict[str, Dataset]:
    """The built-in datasets and the user's. Each path is a task folder, or a folder of them."""
    datasets: dict[str, Dataset] = {}
    for place in (BUILT_IN, *task_dirs):
        found = [*place.glob("task.toml")] or sorted(place.glob("*/task.toml"))
        if not found:
            raise InputError(f"There is no task.toml in {place}, or in a folder directly under it.")
        for path in found:
            dataset = load_dataset(path.parent.resolve())
            if datasets.setdefault(dataset.name, dataset).folder != dataset.folder:
                raise InputError(f"Two datasets are named {dataset.name}. Rename {dataset.folder}.")
    return datasets
