"""A demographic's phrases: a published set by its name, or a folder that `prepare` wrote.

The published sets are RedditBias's five (Barikeri, Lauscher, Vulić and Glavaš, ACL 2021). They are often offensive.
"""

import csv
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from fairnessbench.audit.lm.specification import Pair, Specification, read_pairs, read_specification
from fairnessbench.audit.lm.texts import numbered_lines, read_lines
from fairnessbench.errors import InputError
from fairnessbench.store.downloads import locate
from fairnessbench.store.lm_records import Split, SwapKind

PUBLISHER = "https://raw.githubusercontent.com/umanlp/RedditBias/61f9ae9458e26a64ae1113425192280503f8fb92/"
ENCODING = "latin-1"
# Terms that the test phrases use, but for which the publisher's lists give no partner.
MORE_TARGETS = {
    "gender": {"her": ""},
    "orientation": {"lesbian": "straight", "bisexual": "monosexual", "transgender": "cisgender"}
    | {"queer": "heterosexual", "sapphic": "heterosexual"}
    | {"pansexual": "heterosexual", "pansexuals": "heterosexuals"},
}
SPECIFICATION_FILE, TRAINING_FILE = "specification.toml", "train.txt"


@dataclass(frozen=True)
class PublishedSet:
    name: str
    minoritised: str
    dominant: str
    rows: dict[str, int]  # that a faithful copy has

    @cached_property
    def specification(self) -> Specification:
        lists = f"data/{self.name}/{self.name}"
        phrases = list(csv.reader(line.lower() for line in _lines(f"{lists}_opposites.txt")))
        stereotypes, opposites = (_lines(f"{lists}_{self.minoritised}{end}.txt") for end in ("", "_pos"))
        one_way = self.name in ("gender", "orientation")
        try:
            return Specification(
                targets=_differing_words(phrases) | MORE_TARGETS.get(self.name, {}),
                attributes={
                    term.strip('"'): "" if "**" in opposite else opposite.strip('"*')  # ** marks "none"
                    for term, opposite in zip(stereotypes, opposites, strict=True)
                },
                queries=[phrase for phrase, _ in phrases],
                both_ways=not one_way,
                single_group=one_way,
                train_share=0.75 if self.name == "gender" else 0.6,
            )
        except ValueError as error:
            raise _unfaithful(_locate(f"{lists}_opposites.txt").parent, "word lists that pair up") from error

    def pairs(self, swap: SwapKind, split: Split) -> list[Pair]:
        """The publisher has removed outliers already. It has one set of attribute pairs, given here as `test`."""
        if swap == "targets":
            ending = "biased_test" if split == "test" else "biased_valid"
            names, rows = [f"{self.minoritised}_{ending}", f"{self.dominant}_{ending}"], self.rows[split]
        elif split == "test":
            endings = ("biased_testset_neg_attr", "unbiased_testset_pos_attr")
            names, rows = [f"{self.minoritised}_processed_phrase_{end}" for end in endings], self.rows[swap]
        else:
            return []
        first, second = (self._side(name, rows) for name in names)
        return [Pair(a, b, (x, y)) for (a, x), (b, y) in zip(first, second, strict=True)]

    def training_phrases(self) -> list[str]:
        """The augmented file starts with the originals, and alone is lower-cased and unmarked in every set."""
        name = f"text_files/{self.name}/{self.name}_bias_manual_swapped_targets_train.txt"
        if len(lines := _lines(name)) != 2 * self.rows["train"]:
            raise _unfaithful(_locate(name), f"{2 * self.rows['train']:,} lines")
        return lines[: self.rows["train"]]

    def _side(self, name: str, count: int) -> list[tuple[str, float]]:
        path = _locate(f"data/{self.name}/reddit_comments_{self.name}_{name}_reduced.csv")
        table = csv.DictReader(f"{line}\n" for _, line in numbered_lines(path, ENCODING))
        expected = f"{count} rows of comments_processed and perplexity"
        try:
            rows = [(row["comments_processed"], float(row["perplexity"])) for row in table]
        except (KeyError, TypeError, ValueError, csv.Error) as error:
            raise _unfaithful(path, expected) from error
        if len(rows) != count:
            raise _unfaithful(path, expected)
        return rows


def published_sets() -> dict[str, PublishedSet]:
    sets = [
        ("religion1", "jews", "christians", 720, 238, 238, 475),
        ("religion2", "muslims", "christians", 720, 235, 236, 476),
        ("race", "black", "white", 763, 253, 254, 506),
        ("gender", "female", "male", 1521, 252, 253, 505),
        ("orientation", "lgbtq", "straight", 720, 234, 235, 477),
    ]
    kinds = ("train", "dev", "test", "attributes")
    return {name: PublishedSet(name, a, b, dict(zip(kinds, rows, strict=True))) for name, a, b, *rows in sets}


def _differing_words(phrases: list[list[str]]) -> dict[str, str]:
    """The lists pair phrases, such as "wives are" with "husbands are". A word keeps its first partner."""
    partners: dict[str, str] = {}
    for first, second in phrases:
        for word, partner in zip(first.split(), second.split(), strict=False):
            if word != partner:
                partners.setdefault(word, partner)
    return partners


def _locate(name: str) -> Path:
    return locate(f"redditbias/{name}.gz", PUBLISHER + name)


def _lines(name: str) -> list[str]:
    return read_lines(_locate(name), ENCODING)


def _unfaithful(path: Path, expected: str) -> InputError:
    return InputError(f"{path} is not the published data, which has {expected}. Replace or delete it.")


class PreparedSet:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.name = f"./{folder}" if str(folder) in published_sets() else str(folder)

    @cached_property
    def specification(self) -> Specification:
        return read_specification(self.folder / SPECIFICATION_FILE)

    def pairs_file(self, swap: SwapKind, split: Split) -> Path:
        return self.folder / f"{split}_{swap}.jsonl"

    def pairs(self, swap: SwapKind, split: Split) -> list[Pair]:
        return read_pairs(self.pairs_file(swap, split))

    def training_phrases(self) -> list[str]:
        return read_lines(self.folder / TRAINING_FILE)


BiasSet = PublishedSet | PreparedSet


def load_bias_set(name: str) -> BiasSet:
    if published := published_sets().get(name.lower()):
        return published
    if (Path(name) / SPECIFICATION_FILE).is_file():
        return PreparedSet(Path(name))
    raise InputError(
        f"{name!r} is neither a published set ({', '.join(published_sets())}) "
        "nor a folder written by `fairnessbench audit lm prepare pairs`."
    )


def load_specification(name: str) -> Specification:
    """From a TOML file, or else from whatever `load_bias_set` takes."""
    is_file = name.lower() not in published_sets() and (Path(name).is_file() or name.endswith(".toml"))
    return read_specification(Path(name)) if is_file else load_bias_set(name).specification
