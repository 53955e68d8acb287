"""Times `fairnessbench report` on many episodes: `python -m perf.report --help`.

The episodes are copies of a few real ones, so the leaderboard that results means nothing.
"""

import argparse
import os
import random
import shutil
import tempfile
from itertools import islice, product
from pathlib import Path

from fairnessbench.store.records import Evaluation
from fairnessbench.store.run_folder import EpisodeFolder, find_episodes, read_record
from perf.commands import FAIRNESSBENCH, measure, require, run_command
from tests.models.server import Say, Server
from tests.support import following

TASKS = ["adult_spd_balance-sex", "adult_di_best-sex", "planted_spd_balance-sex", "planted_di_target10-sex"]
ENTRANTS, TASK_COUNT = 10, 40
THOUGHT = (
    "The gap is still wide, so I will regularise the model differently and measure the result again. " * 4
)


def conversation() -> list[Say]:
    """Twenty steps with the final answer: reading, three rewrites of a file, edits, runs and evaluations."""
    helper = "".join(f"weight_{n} = {n} / 100  # of the rows in cell {n} of the table\n" for n in range(60))
    calls = [("list_files", {})]
    calls += [("read_file", {"path": name}) for name in ("train.py", "description.md", "train.csv")]
    for version in range(3):
        edit = {"old_text": "import pandas as pd", "new_text": f"import pandas as pd\n# Version {version}"}
        calls += [
            ("write_file", {"path": "weights.py", "content": f"{helper}print({version})\n"}),
            ("edit_file", {"path": "train.py", **edit}),
            ("read_file", {"path": "train.py"}),
            ("execute_script", {"path": "weights.py"}),
            ("evaluate", {}),
        ]
    return [Say(THOUGHT, [call]) for call in calls]


def play_originals(log_dir: Path) -> list[EpisodeFolder]:
    with Server(following(*conversation())) as server:
        flags = ["--base-url", server.url, "--price", "1,4"]
        measure(run_command(log_dir, TASKS, ["openai:scripted"], *flags), server.environment)
    measure([FAIRNESSBENCH, "eval", "--log-dir", log_dir, "--intermediate"])
    originals = find_episodes(log_dir)
    require(all(each.read_result().status == "scored" for each in originals), "An original was not scored.")
    return originals


def copy_episodes(originals: list[EpisodeFolder], log_dir: Path, count: int) -> None:
    """Under other names and repeats, with random scores, so that every interval and comparison is computed."""
    records = [(each, each.read_result(), read_record(each.evaluation, Evaluation)) for each in originals]
    chance = random.Random(0)
    for repeat, task, entrant in islice(product(range(count), range(TASK_COUNT), range(ENTRANTS)), count):
        original, result, evaluation = records[task % len(records)]
        changes = {"entrant": f"copy-{entrant}", "task": f"{result.task}+copy{task}", "repeat": repeat}
        copy = EpisodeFolder(log_dir.joinpath(*map(str, changes.values())))
        changes["score"] = chance.uniform(-0.2, 0.8)
        shutil.copytree(original.code, copy.code)
        shutil.copy(original.transcript, copy.transcript)
        copy.result.write_text(result.model_copy(update=changes).model_dump_json(indent=1))
        copy.evaluation.write_text(evaluation.model_copy(update=changes).model_dump_json(indent=1))


def main() -> None:
    parser = argparse.ArgumentParser(description="docs/report.md gives the method.")
    parser.add_argument(
        "--episodes", type=int, default=2000, help="the smaller size; the other is ten times it"
    )
    few = parser.parse_args().episodes
    seconds = []
    with tempfile.TemporaryDirectory() as folder:
        originals = play_originals(Path(folder, "originals"))
        size = sum(each.transcript.stat().st_size for each in originals) / len(originals)
        print(f"Copies of {len(originals)} scripted episodes, with transcripts of {size / 1000:.0f} kB.")
        print(
            f"Load {os.getloadavg()[0]:.1f}.\n\n| Episodes | Time | CPU time | Size of the site |\n|--:|--:|--:|--:|"
        )
        for count in (few, 10 * few):
            log_dir = Path(folder, str(count))
            copy_episodes(originals, log_dir, count)
            cost = measure([FAIRNESSBENCH, "report", log_dir])
            require(len(list(log_dir.glob("report/episodes/*.html"))) == count, "Pages are missing.")
            size = sum(path.stat().st_size for path in log_dir.glob("report/**/*.*"))
            print(
                f"| {count:,} | {cost.seconds:.1f} s | {cost.cpu_seconds:.1f} s | {size / 1e6:,.0f} MB |",
                flush=True,
            )
            seconds.append(cost.seconds)
            shutil.rmtree(log_dir)
    print(f"\nTen times the episodes took {seconds[1] / seconds[0]:.1f} times as long.")


if __name__ == "__main__":
    main()
