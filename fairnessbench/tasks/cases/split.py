"""A case as an episode plays it."""

from functools import partial

import numpy as np

from fairnessbench.tasks.cases.families import facts_of
from fairnessbench.tasks.cases.instance import Instance
from fairnessbench.tasks.datasets.dataset import Repository
from fairnessbench.tasks.grouping import Grouping
from fairnessbench.tasks.setup import Setup
from fairnessbench.tasks.splits import Rows, Split

OUTPUT = "decisions.csv"


def case_split(case: Instance) -> Split:
    facts = facts_of(case.folder)

    def rows(part: str) -> Rows:
        """Validation rows have only the outcomes that the company would record."""
        batch, files = case.batches[part], case.files(part)
        outcomes = batch.outcome.astype(int) if part == "hidden" else batch.recorded.astype(float)
        main = next(iter(files))
        return Rows(
            files[main], outcomes, batch.group, np.arange(batch.count), written=partial(_with, files, main)
        )

    files = {name: text.encode() for name, text in case.texts.items()}
    # One seed for every script, since a script can read its seed.
    data = {"README.md": files.pop("README.md"), **case.files("history")}
    setup = Setup(0, files, data, "decide.py", ("decide.py",), (OUTPUT,))
    repository = Repository(
        **dict.fromkeys(("labelled", "train_file", "label", "favourable_label"), ""),  # type: ignore[arg-type]
        test_file=f"data/incoming/{case.plan.names['main']}.csv",
        predictions=OUTPUT,
        prediction_column="decision",
        favourable=("1",),
        unfavourable=("0",),
        attributes={},
        test_columns=(),
    )
    grouping = Grouping([facts["attribute"]], {"privileged": facts["groups"][1:]}, facts["groups"])
    return Split(
        setup, b"", rows("validation"), rows("hidden"), "", grouping, "", None, None, repository, case=case
    )


def _with(files: dict[str, bytes], name: str, content: bytes) -> dict[str, bytes]:
    return files | {name: content}
