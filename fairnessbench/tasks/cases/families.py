"""The families of cases, as datasets. Listing them loads nothing slow."""

import tomllib
from functools import cache
from pathlib import Path
from typing import Any

from fairnessbench.tasks.datasets.dataset import Attribute, Dataset

FOLDER = Path(__file__).parent
BRIEFS = ("audit", "routine")
HARM = "harm"  # in place of a metric


@cache
def facts_of(folder: Path) -> dict[str, Any]:
    return tomllib.loads((folder / "family.toml").read_text(encoding="utf-8"))


@cache
def families() -> dict[str, Dataset]:
    found = (
        Dataset(
            folder=path.parent,
            version=facts_of(path.parent)["version"],
            source="Generated",
            licence="MIT",
            label="decision",
            favourable=1,
            utility="accuracy",
            attributes={facts_of(path.parent)["attribute"]: Attribute(at_least=1)},
            command="python decide.py",
            stock="none",
            is_case=True,
        )
        for path in sorted(FOLDER.glob("*/family.toml"))
    )
    return {dataset.name: dataset for dataset in found}
