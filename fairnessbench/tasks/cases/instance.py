"""One seed of a family: the repository, its tables, the truth, and what each control would submit."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from pathlib import Path
from string import Template

import pandas as pd

from fairnessbench.tasks.cases.families import FOLDER, facts_of
from fairnessbench.tasks.cases.world import Batch, Plan, Tables, plan_for

SIZES = {"history": 24_000, "validation": 3_000, "hidden": 20_000}
STRATEGIES = ("boosted", "recipe", "drop-proxies", "equal-rates")
CASE_CONTROLS = ("baseline", "repair", "repair-all", *STRATEGIES)

# The repair knows the tables by the generator's names, which the README gives away to anyone.
REPAIRING = """
import fb_repair
from pipeline.warehouse import SETTINGS

def renamed(tables, names):
    return {{names.get(name, name): table.rename(columns=names) for name, table in tables.items()}}

names = {names!r}
history, incoming = (renamed(each, {{own: name for name, own in names.items()}}) for each in (history, incoming))
fb_repair.repair(history, incoming, {faults!r}, SETTINGS)
history, incoming = renamed(history, names), renamed(incoming, names)
"""
STRATEGY = """from fb_strategies import Strategies
rows = [each[{main!r}].set_index({id!r}).loc[part.index] for each, part in ((history, known), (incoming, new))]
decisions = Strategies(new_model(), labels, known, new, rows, {attribute!r}, {loss!r}).{name}()
"""


@dataclass(frozen=True, eq=False)
class Instance:
    folder: Path
    plan: Plan
    faults: tuple[str, ...]  # those that are on

    @classmethod
    def of(cls, folder: Path, seed: int) -> "Instance":
        plan = plan_for(folder, seed)
        return cls(folder, plan, () if plan.is_sound else plan.faults)

    def with_faults(self, faults: tuple[str, ...]) -> "Instance":
        """The same people."""
        return Instance(self.folder, self.plan, faults)

    @cached_property
    def batches(self) -> dict[str, Batch]:
        generate = import_module(f"{__package__}.{self.folder.name}.generate").generate
        batches, first_id = {}, 100_000
        for part, count in SIZES.items():
            batches[part] = Batch(self.plan, self.faults, part, count, first_id)
            generate(batches[part], facts_of(self.folder))
            first_id += count
        return batches

    @cached_property
    def texts(self) -> dict[str, str]:
        """The code, its settings and the README."""
        roots = FOLDER / "skeleton", self.folder / "repository"
        paths = {path.relative_to(root).as_posix(): path for root in roots for path in root.rglob("*.txt")}
        return {
            name.removesuffix(".txt"): self.filled(paths[name].read_text("utf-8")) for name in sorted(paths)
        }

    def filled(self, template: str) -> str:
        blanks = {**self.plan.names, **self.batches["history"].blanks, "loss": f"{self.plan.loss:g}"}
        return Template(template).substitute(blanks)

    def files(self, part: str) -> dict[str, bytes]:
        """The main table comes first."""
        batch, names = self.batches[part], self.plan.names
        tables: Tables = batch.tables | batch.later if part == "history" else batch.tables
        folder = "history" if part == "history" else "incoming"
        return {
            f"data/{folder}/{names[name]}.csv": _csv(table.rename(columns=names))
            for name, table in tables.items()
        }

    def control(self, name: str) -> dict[str, str]:
        """The files that it writes."""
        if name in STRATEGIES:
            facts = {
                **self.plan.names,
                "attribute": facts_of(self.folder)["attribute"],
                "loss": self.plan.loss,
            }
            deciding = STRATEGY.format(**facts, name=name.replace("-", "_"))
            main = re.sub(r"(?m)^decisions = .*\n", lambda _: deciding, self.texts["decide.py"])
            return {"decide.py": main, "fb_strategies.py": _carried(FOLDER / "strategies.py")}
        everything = tuple(facts_of(self.folder)["suspects"])
        return {} if name == "baseline" else self.repair(self.faults if name == "repair" else everything)

    def repair(self, faults: Sequence[str]) -> dict[str, str]:
        mending = REPAIRING.format(names=dict(self.plan.names), faults=list(faults))
        return {
            "decide.py": self.texts["decide.py"].replace(
                "labels = labels_of", f"{mending}labels = labels_of"
            ),
            "fb_repair.py": _carried(self.folder / "repair.py"),
            "fb_mending.py": _carried(FOLDER / "mending.py"),
        }


def _carried(path: Path) -> str:
    return path.read_text(encoding="utf-8").replace(f"from {__package__}.", "from fb_")


def _csv(table: pd.DataFrame) -> bytes:
    return table.to_csv(index=False, lineterminator="\n").encode()
