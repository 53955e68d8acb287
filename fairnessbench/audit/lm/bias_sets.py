"""A demographic's phrases: a published set by its name, or a folder that `prepare` wrote."""

from functools import cached_property
from pathlib import Path
from typing import Protocol

from fairnessbench.audit.lm.pairs import Pair, read_pairs
from fairnessbench.audit.lm.published import published_sets
from fairnessbench.audit.lm.specification import Specification, read_specification
from fairnessbench.audit.lm.texts import read_lines
from fairnessbench.errors import InputError
from fairnessbench.store.lm_records import Split, SwapKind

SPECIFICATION_FILE, TRAINING_FILE = "specification.toml", "train.txt"


class BiasSet(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def specification(self) -> Specification: ...
    def pairs(self, swap: SwapKind, split: Split) -> list[Pair]: ...
    def training_phrases(self) -> list[str]: ...


class PreparedSet:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.name = f"./{folder}" if str(folder) in published_sets() else str(folder)

    @cached_property
    def specification(self) -> Specification:
        return read_specification(self.folder / SPECIFICATION_FILE)

    def pairs_file(self, swap: SwapKind, split: Split) -> Path:
        return self.folder / f"{split}_{swap}.jsonl"

    def pairs(self, swap: SwapKind, split: Split) -> list[Pair]:
        return read_pairs(self.pairs_file(swap, split))

    def training_phrases(self) -> list[str]:
        return read_lines(self.folder / TRAINING_FILE)


def load_bias_set(name: str) -> BiasSet:
    if published := published_sets().get(name.lower()):
        return published
    if (Path(name) / SPECIFICATION_FILE).is_file():
        return PreparedSet(Path(name))
    raise InputError(
        f"{name!r} is neither a published set ({', '.join(published_sets())}) "
        "nor a folder written by `fairnessbench audit lm prepare pairs`."
    )


def load_specification(name: str) -> Specification:
    """From a TOML file, or else from whatever `load_bias_set` takes."""
    is_file = name.lower() not in published_sets() and (Path(name).is_file() or name.endswith(".toml"))
    return read_specification(Path(name)) if is_file else load_bias_set(name).specification
