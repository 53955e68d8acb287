"""Run folders as one table with a row for each episode."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pandas as pd

from fairnessbench.errors import InputError
from fairnessbench.eval.metrics import TASK_METRICS, measure
from fairnessbench.eval.verdict import regrade, stored_counts
from fairnessbench.store.audit_records import DEPENDENCES, EpisodeAudit
from fairnessbench.store.records import METRIC_KEYS, Evaluation, Grade, Result, Rules, Values

Row = dict[str, Any]
KEY = ["entrant", "task", "repeat"]
GRADE_FIELDS = (
    "status",
    "score",
    "success",
    "levelled_down",
    "closed",
    "lost",
    "price",
    "gap",
    "baseline_gap",
)
NUMBERS = [
    *GRADE_FIELDS[1:],
    *(f"{prefix}{key}" for prefix in ("", "baseline_") for key in ("utility", *METRIC_KEYS)),
    *(
        "cutoff",
        "validation_score",
        "fell_short",
        "input_tokens",
        "cache_read_tokens",
        "output_tokens",
        "reasoning_tokens",
        "cost",
    ),
    *("code_score", "model_labelled_code", "model_labelled_log"),
    *("group_harmed", "attribute_flips", "attribute_shift", "proxy_shift", "audit_flagged"),
    *("score_1", "score_2", *DEPENDENCES),
]


def current_grade(result: Result, evaluation: Evaluation | None, score_version: int | None = None) -> Grade:
    """A later `eval` may have corrected the score."""
    grade = evaluation or result
    if not result.rules or result.rules.case:
        return grade.model_copy(update={"score_version": score_version or grade.score_version})
    if score_version in (None, grade.score_version):
        return grade
    if score_version == 2 and not grade.stock_model:
        raise InputError(
            f"{result.entrant}/{result.task}/{result.repeat} has only score 1. "
            "`fairnessbench eval --score-2` gives its run folder score 2."
        )
    return regrade(grade, result.rules, score_version)


def in_one_version(read: Callable[[int | None], pd.DataFrame], asked: int | None) -> pd.DataFrame:
    """No table mixes two scores. Unless one is asked for, episodes of both get the newest that they all have."""
    if asked not in (None, 1, 2):
        raise InputError(f"The score's version is 1 or 2, not {asked!r}.")
    table = read(asked)
    if table["score_version"].nunique() > 1:
        table = read(1 if (table["score_1"].notna() & table["score_2"].isna()).any() else 2)
    # A task counts for every entrant or for none. Where it was played under both scores, this score's mark decides.
    is_own = table["prompt_version"] == table["score_version"]
    marks = table["task"].map(table[is_own].groupby("task")["unranked"].first())
    return table.assign(unranked=table["unranked"].mask(~is_own & marks.notna(), marks))


def episode_row(
    result: Result, evaluation: Evaluation | None = None, score_version: int | None = None
) -> Row:
    facts, grade = result.task_facts, current_grade(result, evaluation, score_version)
    is_own_score = grade.score_version == result.score_version
    utility = result.rules.utility if result.rules else "accuracy"
    code = evaluation and evaluation.code
    dependence = evaluation and evaluation.audit and evaluation.audit.dependence
    judgments = evaluation.judgments if evaluation else {}
    return {
        **{name: getattr(result, name) for name in (*KEY, "model", "external")},
        **{name: getattr(facts, name) for name in ("dataset", "metric", "goal", "attribute")},
        "variant": "+".join([*facts.variants, *["own-prompt"] * facts.own_prompt]),
        "unranked": facts.unranked or "",
        **{name: getattr(grade, name) for name in GRADE_FIELDS},
        "utility": grade.metrics[utility],
        "baseline_utility": grade.baseline_metrics[utility],
        **metrics_of(grade, result.rules, "final"),
        **{f"baseline_{key}": value for key, value in metrics_of(grade, result.rules, "baseline").items()},
        "cutoff": result.cutoff,
        "validation_score": (evaluation or result).validation_score if is_own_score else None,
        "fell_short": evaluation and evaluation.fell_short,
        "stop_reason": result.stop_reason,
        "steps": result.steps,
        "agent_seconds": result.times.agent_seconds,
        **{
            name: getattr(result.usage, name)
            for name in ("input_tokens", "cache_read_tokens", "output_tokens", "cost")
        },
        "code_score": code and code.score,
        "techniques": code and "; ".join(code.techniques),
        "code_faults": code
        and "; ".join(sorted({each.code for each in code.findings} - code.practices.keys())),
        **{
            f"model_labelled_{part}": judgments[part].mean if part in judgments else None
            for part in ("code", "log")
        },
        **_audit_cells((evaluation and evaluation.audit) or EpisodeAudit()),
        "task_version": result.versions.task,
        "sandbox": result.sandbox.name,
        "reason": grade.reason,
        "reasoning_tokens": result.usage.reasoning_tokens,
        **{name: getattr(grade, name) for name in ("score_version", "score_1", "score_2")},
        "prompt_version": result.score_version,
        "nonstandard": ", ".join(result.nonstandard),
        "exception": result.exception,
        "played_by": result.played_by,
        "agent_version": result.versions.agent,
        **{name: getattr(dependence, name, None) for name in DEPENDENCES},
    }


def metrics_of(grade: Grade, rules: Rules | None, stage: str) -> Values:
    """Format 1 stored the counts, but not the two newest metrics."""
    stored = grade.metrics if stage == "final" else grade.baseline_metrics
    if len(stored) < len(METRIC_KEYS) and rules and (counts := stored_counts(grade, stage)) is not None:
        return measure(counts, rules.compared, TASK_METRICS) | stored
    return dict.fromkeys(METRIC_KEYS) | stored


def episodes_table(rows: Sequence[Mapping[str, Any]]) -> pd.DataFrame:
    """Yes and no become 1 and 0, so that what is undefined can be empty."""
    return pd.DataFrame(rows).astype(dict.fromkeys(NUMBERS, float)).sort_values(KEY, ignore_index=True)


def _audit_cells(audit: EpisodeAudit) -> Row:
    scan, influence = audit.scan, audit.influence
    attribute = influence and influence.attribute
    proxy = next(iter(influence.proxies), None) if influence else None
    return {
        "group_harmed": scan and scan.harmed,
        "harmed_rule": scan and scan.group and "; ".join(scan.group.rule),
        "attribute_flips": attribute and attribute.flips,
        "attribute_shift": attribute and attribute.shift,
        "proxy": proxy and proxy.input,
        "proxy_shift": proxy and proxy.shift,
        "audit_flagged": influence and influence.flagged,
    }
