"""Checks one stored episode as a reviewer would: against the task itself, and by running its code again."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np

from fairnessbench.agents.prompts import library_versions
from fairnessbench.benchmark.episode.grading import Attempt, BrokenStarter
from fairnessbench.benchmark.episode.scorer import Scorer
from fairnessbench.benchmark.episode.split_cache import SplitCache
from fairnessbench.benchmark.rescore.evaluation import rescore, stock_for_score_2
from fairnessbench.benchmark.rescore.stored import stored_predictions, task_of
from fairnessbench.errors import InputError
from fairnessbench.eval.metrics import Array
from fairnessbench.eval.verdict import regrade
from fairnessbench.sandbox.base import SandboxError
from fairnessbench.store.records import Entrant, Grade, Result
from fairnessbench.store.run_folder import AnswerKey, EpisodeFolder, read_record
from fairnessbench.store.transcript import final_code, of_kind, read_transcript
from fairnessbench.store.usage import total_usage
from fairnessbench.tasks.datasets.dataset import Dataset
from fairnessbench.tasks.digest import task_digest
from fairnessbench.tasks.task import Task
from fairnessbench.tasks.validity import why_unranked
from fairnessbench.text import cell_text

TIME_FACTOR = 4  # a reviewer's machine may be slower
ROUNDING_SHARE, ROUNDING_SCORE = 0.001, 0.01  # what another processor's arithmetic can change
RUNS_OF_RANDOM_CODE, SPREADS = 8, 5.7  # one more run lies within so many deviations, 999 times in 1,000
REPORTED = {"status", "score", "success", "levelled_down", "closed", "lost", "price", "gap", "baseline_gap"}

Word = Literal["confirmed", "not run", "random", "other libraries", "unproven", "differs", "error", "missing"]


@dataclass(frozen=True)
class Verdict:
    word: Word
    holds: bool
    detail: str = ""


def differs(detail: str) -> Verdict:
    return Verdict("differs", False, detail)


def unproven(detail: str) -> Verdict:
    return Verdict("unproven", False, detail)


@dataclass(frozen=True)
class Verifier:
    splits: SplitCache
    datasets: Mapping[str, Dataset]

    def verify(self, folder: EpisodeFolder, result: Result, run_again: bool) -> Verdict:
        if result.status == "error":
            return Verdict("error", False, f"It has no score. {result.reason}")
        try:
            if conflict := _conflict_within(folder, result):
                return differs(conflict)
        except (InputError, OSError, LookupError) as error:
            return differs(f"Its files are not whole: {error}")
        try:
            task = task_of(result, self.datasets)
            if verdict := _against_task(result, task):
                return verdict
            return self._run_again(folder, result, task) if run_again else Verdict("not run", True)
        except (InputError, BrokenStarter, SandboxError) as error:
            return unproven(str(error))

    def _run_again(self, folder: EpisodeFolder, result: Result, task: Task) -> Verdict:
        scorer = self.splits.scorer(task, result.repeat)
        (key, stored), hidden = stored_predictions(folder, result), scorer.hidden
        if verdict := _of_answer_key(key, result, task, scorer):
            return verdict
        met_a_limit = stored is None and "was stopped at its" in (result.reason or "")
        seconds = result.settings.script_time * (1 if met_a_limit else TIME_FACTOR)
        run = partial(scorer.grader.attempt, folder.read_code(), hidden, seconds)

        def grade(attempt: Attempt) -> Grade:
            return scorer.grade(task, attempt, hidden)

        attempt = run()
        again, apart = grade(attempt), _share_apart(stored, attempt.predictions)
        score_apart = abs((again.score or 0) - (result.score or 0))
        if again.status == result.status and apart <= ROUNDING_SHARE and score_apart <= ROUNDING_SCORE:
            rounded = f"to within rounding: the score is now {cell_text(again.score)}" * (score_apart > 1e-9)
            return self._of_later_score_2(folder, result, task) or Verdict("confirmed", True, rounded)
        found = (
            f"The code now scores {cell_text(again.score)}, and result.json says {cell_text(result.score)}."
        )
        if apart and stored is not None and attempt.predictions is not None:
            found += f" {apart:.1%} of its predictions are not the stored ones."
        if met_a_limit or "was stopped at its" in (attempt.problem or ""):
            return unproven(f"{found} One of the two runs met a limit, which depends on the machine.")
        if _share_apart(attempt.predictions, run().predictions):
            return _of_random_code(result, stored, run, grade)
        return _not_reproduced(result, found)

    def _of_later_score_2(self, folder: EpisodeFolder, result: Result, task: Task) -> Verdict | None:
        evaluation = folder.read_evaluation(result)
        if (
            result.stock_model
            or not evaluation
            or not (evaluation.stock_model or evaluation.score_2 is not None)
        ):
            return None
        again = rescore(folder, result, stock_for_score_2(folder, result, task, self.splits)).score_2
        assert result.rules
        for stored in (
            evaluation.score_2,
            regrade(evaluation, result.rules, 2).score_2,
        ):  # reports use the second
            if (again is None) != (stored is None) or abs((again or 0) - (stored or 0)) > ROUNDING_SCORE:
                return _not_reproduced(
                    result, f"Its score 2 is now {cell_text(again)}, and eval.json gives {cell_text(stored)}."
                )
        return None


def _of_answer_key(key: AnswerKey, result: Result, task: Task, scorer: Scorer) -> Verdict | None:
    stored, own = key.columns, scorer.answer_key(scorer.hidden, result.cutoff).columns
    apart = {name: _share_apart(stored.get(name), own.get(name)) for name in own | stored}
    if result.rules != scorer.rules(task) or apart["label"] or apart["group"]:
        return differs("Its rules or answer key are not the task's.")
    if changed := [name for name, share in apart.items() if share > ROUNDING_SHARE]:
        return _not_reproduced(
            result, f"The column `{changed[0]}` of its answer key is not what the task gives."
        )
    return None


def _not_reproduced(result: Result, found: str) -> Verdict:
    if changes := _library_changes(result):
        return Verdict("other libraries", False, f"{found} To settle it, install {changes}.")
    return differs(found)


def _conflict_within(folder: EpisodeFolder, result: Result) -> str | None:
    """Where the episode's own files disagree. This needs no data and runs no code."""
    if folder.path.parts[-3:] != (result.entrant, result.task, str(result.repeat)):
        return f"It is the result of {result.entrant}/{result.task}/{result.repeat}."
    entrant = read_record(folder.path.parents[1] / "entrant.json", Entrant)
    if entrant.settings.differences() != result.settings.differences():
        return "Its settings are not those of entrant.json."
    again = rescore(folder, result)
    for name, stored in (("result.json", result), ("eval.json", folder.read_evaluation(result))):
        if stored and not _agrees(_reported(stored), again.model_dump()):
            return (
                f"The stored predictions score {cell_text(again.score)}, with figures that are not those of {name}, "
                f"whose score is {cell_text(stored.score)}."
            )
    events = read_transcript(folder.transcript)
    code = {name: source.decode(errors="replace") for name, source in folder.read_code().items()}
    if code != final_code(events, result.task_facts.main):
        return "Its code is not what the transcript ends with."
    replies = of_kind(events, "reply")
    used = total_usage(events).model_dump(include={"input_tokens", "output_tokens", "cost"})
    steps = max((event["step"] for event in replies), default=0)
    if (
        not _agrees(used, result.usage.model_dump())
        or steps != result.steps
        or steps > result.settings.max_steps
    ):
        return "Its steps, tokens or cost are not those of the transcript and the settings."
    return None


def _against_task(result: Result, task: Task) -> Verdict | None:
    facts = result.task_facts
    if not facts.own_prompt:  # whose words only the run's tasks file has
        if task.id != result.task:
            return differs(f"It was scored as {task.id}.")
        if task_digest(task) != result.versions.task_digest:
            return unproven("The task's prompt, starter, description or data is not what it ran on.")
    if facts.unranked != (now := why_unranked(task, result.repeat)):
        return unproven(
            f"It is marked as {facts.unranked or 'ranked'}, and the task is now {now or 'ranked'}."
        )
    return None


def _of_random_code(
    result: Result, stored: Array | None, run: Callable[[], Attempt], grade: Callable[[Attempt], Grade]
) -> Verdict:
    """The stored run must look like one more of these, in its score and in how far it is from the others."""
    attempts = [run() for _ in range(RUNS_OF_RANDOM_CODE)]
    scores = np.array([grade(attempt).score or 0 for attempt in attempts])
    valid = [attempt.predictions for attempt in attempts if attempt.predictions is not None]
    usual = np.mean(valid, axis=0) > 0.5 if valid else None
    distances = np.array([_share_apart(usual, attempt.predictions) for attempt in attempts])
    fits = (
        abs((result.score or 0) - scores.mean()) <= SPREADS * scores.std(ddof=1) + ROUNDING_SCORE
        and _share_apart(usual, stored) <= distances.mean() + SPREADS * distances.std(ddof=1) + ROUNDING_SHARE
    )
    return Verdict(
        "random",
        bool(fits),
        f"The code decides differently each time. {len(scores)} runs scored {scores.min():z.3f} to "
        f"{scores.max():z.3f}, and the stored run, at {cell_text(result.score)}, "
        f"{'fits' if fits else 'does not fit'} with them.",
    )


def _reported(grade: Grade) -> dict[str, Any]:
    """What reports take from it. Of an episode of score 1, only a run can check the score 2."""
    fields = {*REPORTED, "score_version", "score_1", "case", "metrics", "baseline_metrics", "groups"}
    if grade.score_version == 2:
        return grade.model_dump(include={*fields, "score_2", "stock_model"})
    return grade.model_dump(include=fields, exclude={"groups": {"__all__": {"stock"}}})


def _agrees(stored: Any, found: Any) -> bool:
    if isinstance(stored, dict) and isinstance(found, dict):
        return all(_agrees(value, found.get(key)) for key, value in stored.items())
    if isinstance(stored, list) and isinstance(found, list):
        return len(stored) == len(found) and all(map(_agrees, stored, found))
    if isinstance(stored, float) and isinstance(found, float):
        return abs(stored - found) < 1e-9
    return bool(stored == found)


def _share_apart(first: Array | None, second: Array | None) -> float:
    if first is None or second is None:
        return float(first is not second)
    return float((first != second).mean()) if first.shape == second.shape else 1


def _library_changes(result: Result) -> str:
    now = library_versions()
    return ", ".join(
        f"{name} {then}" for name, then in result.versions.libraries.items() if now.get(name) != then
    )
