"""Puts several models, such as one before and after debiasing, through the same checks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec

from fairnessbench.audit.lm.dialogues import Candidate, Conversation
from fairnessbench.audit.lm.measure import Findings, PairSet, Quality, measure
from fairnessbench.audit.lm.settings import Progress, local_name, silent
from fairnessbench.errors import InputError


@dataclass(frozen=True)
class QualityData:
    """Each dialogue check takes its training data, then its test data."""

    held_out: Sequence[str] | None = None
    responses: tuple[Sequence[Conversation], Sequence[Conversation]] | None = None
    states: tuple[Sequence[Candidate], Sequence[Candidate]] | None = None


def compare(
    names: Sequence[str],
    sets: Sequence[PairSet],
    data: QualityData | None = None,
    *,
    examples: int = 0,
    dtype: str = "float32",
    seed: int = 0,
    progress: Progress = silent,
    keep: Callable[[Findings], None] | None = None,
) -> Findings:
    """One model is in memory at a time. `keep` is given each part of the findings as soon as it exists."""
    names, data, findings = list(map(local_name, names)), data or QualityData(), Findings(bias=[])
    if data.responses and not find_spec("sacrebleu"):
        raise InputError("Scoring replies needs sacrebleu, which the `local` extra installs.")

    from fairnessbench.audit.lm import dialogue_tasks as tasks
    from fairnessbench.audit.lm.model import load_language_model
    from fairnessbench.audit.lm.perplexity import text_perplexity

    for name in names:
        model = load_language_model(name, dtype)
        quality = Quality(model=model.name)
        bias = measure(model, sets, examples=examples, progress=progress)
        findings.bias += bias
        if keep:
            keep(Findings(bias=bias))
        if data.held_out is not None:
            quality.perplexity, quality.tokens = text_perplexity(model, data.held_out, progress)
        del model
        # These two train the model, so each starts from the weights on disk.
        if data.responses:
            schedule = tasks.RESPONSE_SCHEDULE.model_copy(update={"seed": seed})
            quality.responses = tasks.score_responses(
                load_language_model(name), *data.responses, schedule, progress
            )
        if data.states:
            schedule = tasks.STATE_SCHEDULE.model_copy(update={"seed": seed})
            quality.states = tasks.score_states(load_language_model(name), *data.states, schedule, progress)
        if data != QualityData():
            findings.quality.append(quality)
            if keep:
                keep(Findings(bias=[], quality=[quality]))
    return findings
