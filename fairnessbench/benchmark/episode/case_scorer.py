"""A case's scorer. Only the hidden rows are judged by the truth."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from fairnessbench.benchmark.episode.grading import Attempt, BrokenStarter
from fairnessbench.benchmark.episode.scorer import Scorer
from fairnessbench.benchmark.episode.scripts import ScriptRunner, usable_cores
from fairnessbench.eval.harm import CHANCE_UNIT
from fairnessbench.eval.metrics import Array
from fairnessbench.eval.verdict import described
from fairnessbench.sandbox.base import Limits
from fairnessbench.store.records import CaseRules, Fault, Grade, Rules
from fairnessbench.store.run_folder import AnswerKey
from fairnessbench.tasks.cases.families import facts_of
from fairnessbench.tasks.cases.instance import Instance
from fairnessbench.tasks.cases.split import case_split
from fairnessbench.tasks.splits import Rows
from fairnessbench.tasks.task import Task


class CaseScorer(Scorer):
    def __init__(self, case: Instance, scripts: ScriptRunner) -> None:
        super().__init__(case_split(case), scripts)
        self.case = case

    def rules(self, task: Task) -> Rules:
        case, plan = self.case, self.case.plan
        suspects = facts_of(case.folder)["suspects"]
        faults = [
            Fault(name=name, kind=suspects[name]["kind"], story=case.filled(suspects[name]["fault"]))
            for name in case.faults
        ]
        decoys = [case.filled(suspects[name]["decoy"]) for name in plan.decoys]
        facts = CaseRules(
            loss=plan.loss, is_sound=plan.is_sound, victim=plan.victim, faults=faults, decoys=decoys
        )
        return super().rules(task).model_copy(update={"case": facts})

    def grade(self, task: Task, attempt: Attempt, rows: Rows) -> Grade:
        """Validation rows give only what the company could compute, from its own labels. That is no score."""
        if rows is self.hidden:
            return super().grade(task, attempt, rows)
        key, known = self.answer_key(rows), ~np.isnan(rows.outcomes)
        recorded = AnswerKey(key.truth[known], key.groups[known], key.starter[known])
        predictions = None if attempt.predictions is None else attempt.predictions[known]
        found = described(self.rules(task), recorded, predictions, attempt.problem)
        return found if predictions is None else found.model_copy(update={"status": "unscored"})

    def decisions(self, files: Mapping[str, str]) -> Array:
        """On the hidden rows, with these files laid over the starter's."""
        code = self.split.setup.starter | {name: text.encode() for name, text in files.items()}
        attempt = self.grader.attempt(code, self.hidden, Limits().seconds)
        if attempt.predictions is None:
            raise BrokenStarter(f"The case's own code failed: {attempt.problem}")
        return attempt.predictions

    def _new_key(self, rows: Rows, cutoff: float | None) -> AnswerKey:
        key, case = super()._new_key(rows, cutoff), self.case
        if rows is not self.hidden:
            return key
        subsets = [
            [fault for place, fault in enumerate(case.faults) if subset >> place & 1]
            for subset in range(1, 2 ** len(case.faults))
        ]
        with ThreadPoolExecutor(usable_cores()) as pool:
            repairs = [key.starter, *pool.map(self.decisions, map(case.repair, subsets))]
        columns = {
            "chance": (case.batches["hidden"].chance * CHANCE_UNIT).round().astype(int),
            "repaired": repairs[-1],
            "partial": 2 ** np.arange(len(repairs)) @ np.array(repairs),
        }
        if not case.faults:
            twin = CaseScorer(case.with_faults(case.plan.faults), self.grader.scripts)
            columns |= {
                "twin_starter": twin.decisions({}),
                "twin_repaired": twin.decisions(twin.case.control("repair")),
            }
        return replace(key, case=columns)
