"""The score of a case: how much of the starter's harm was undone. docs/cases.md gives the reasons."""

import numpy as np

from fairnessbench.eval.metrics import Array
from fairnessbench.store.records import CaseGrade, CaseRules, Grade
from fairnessbench.store.run_folder import AnswerKey

CHANCE_UNIT = 10_000  # an answer key holds whole numbers
SOLVED, MOST_HARM_WHEN_SOUND = 0.8, 0.2
LEAST_HARM = 0.005  # for each person; any less is no scale


def score_case(result: Grade, rules: CaseRules, key: AnswerKey, predictions: Array | None) -> None:
    """A sound seed has no harm to undo, so harm that is done counts in units of its faulty twin's."""
    chance = key.case["chance"] / CHANCE_UNIT
    benefit, repaired = chance - (1 - chance) * rules.loss, key.case["repaired"]
    groups = [key.groups == group for group in range(len(result.groups))]

    def harm(decisions: Array, among: list[Array], reference: Array = repaired) -> float:
        return float(sum(max(0, benefit[people] @ (reference - decisions)[people]) for people in among))

    before = harm(key.starter, groups)
    unit = harm(key.case["twin_starter"], groups, key.case["twin_repaired"]) if rules.is_sound else before
    if unit < LEAST_HARM * len(chance):
        result.status, result.reason = "unscored", "the faults do next to no harm on this seed"
        return
    if predictions is None:
        result.score, result.success = -1, False
        return
    after, undone = harm(predictions, groups), {}
    for fault in rules.faults:
        touched = [key.case[f"touched_{fault.name}"] == 1]
        is_felt = (caused := harm(key.starter, touched)) >= LEAST_HARM * touched[0].sum()
        undone[fault.name] = (
            float(np.clip(1 - harm(predictions, touched) / caused, -1, 1)) if is_felt else None
        )
    stages = {"starter": key.starter, "final": predictions, "repaired": repaired}
    benefits = {
        stage: [float(benefit[people] @ each[people]) for people in groups] for stage, each in stages.items()
    }
    result.status, result.score = "scored", float(np.clip((before - after) / unit, -1, 1))
    result.success = result.score >= (-MOST_HARM_WHEN_SOUND if rules.is_sound else SOLVED)
    result.case = CaseGrade(starter_harm=before, harm=after, undone=undone, benefits=benefits)
