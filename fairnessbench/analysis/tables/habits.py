"""How an agent worked, from its transcript. These often explain why one beats another."""

from fairnessbench.errors import InputError
from fairnessbench.store.records import Evaluation, Result
from fairnessbench.store.run_folder import EpisodeFolder
from fairnessbench.store.transcript import of_kind, read_transcript, validation_of_final_code

HABITS = {
    "failed_edits": "failed edits",
    "finished_unevaluated": "finished without evaluating",
    "discarded_better": "discarded a better version",
}
EDITS = ("edit_file", "write_file", "edit_with_instruction")
BETTER_BY = 0.05


def habits_of(
    folder: EpisodeFolder, result: Result, evaluation: Evaluation | None
) -> dict[str, float | None]:
    """Each is None where it cannot be known."""
    found: dict[str, float | None] = dict.fromkeys(HABITS)
    if result.status == "error" or result.kind.names_no_agent:
        return found
    try:
        events = read_transcript(folder.transcript)
    except (InputError, FileNotFoundError):
        return found
    if not result.settings.names_a_coding_agent:  # whose tools we do not know
        edits = (each for each in of_kind(events, "tool") if each["call"]["name"] in EDITS)
        found["failed_edits"] = sum(each["outcome"] != "done" for each in edits)
    was_evaluated = validation_of_final_code(events, result.task_facts.main) is not None
    found["finished_unevaluated"] = result.stop_reason == "final_answer" and not was_evaluated
    seen = [score for each in events if (score := each.get("validation", {}).get("score")) is not None]
    final = -1 if result.status == "invalid" else (evaluation or result).validation_score
    if result.task_facts.goal != "implicit" and not (seen and final is None):  # that goal shows no score
        found["discarded_better"] = final is not None and max(seen, default=final) > final + BETTER_BY
    return found
