"""An episode of the benchmark as an AI Verify result."""

from datetime import datetime
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from fairnessbench.audit.aiverify.export import write_result
from fairnessbench.errors import InputError
from fairnessbench.store.records import Settings
from fairnessbench.store.run_folder import EpisodeFolder

CID = "episode"


class EpisodeArguments(BaseModel):
    model_config = ConfigDict(extra="forbid")

    task: str
    model: str
    repeat: int
    settings: Settings


def export_episode(folder: Path, path: Path, *, snake_case: bool = False) -> None:
    """The output is result.json, the dataset is the hidden rows' answer key, and the model is the final train.py."""
    episode = EpisodeFolder(folder.parent if folder.name == "result.json" else folder)
    if not episode.result.is_file():
        raise InputError(f"{folder} holds no result.json. Name one episode: LOG_DIR/ENTRANT/TASK/REPEAT.")
    result = episode.read_result()
    if result.status == "error":
        raise InputError(f"{folder} ended in an error and was never graded. Repeat its run first.")
    try:
        started = datetime.fromisoformat(result.times.started)
    except ValueError as error:
        raise InputError(f"{episode.result} is damaged: {error}.") from error
    script = episode.code / "train.py"
    write_result(
        path,
        cid=CID,
        output=result.model_dump(mode="json"),
        arguments=result.model_dump(mode="json", include=set(EpisodeArguments.model_fields)),
        dataset=episode.answer_key,
        truth_column="label",
        model=script if script.is_file() else result.model,
        started=started,
        seconds=result.times.agent_seconds + result.times.grading_seconds,
        snake_case=snake_case,
    )
