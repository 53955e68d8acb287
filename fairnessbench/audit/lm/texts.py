"""Reads text that has one item on each line."""

import gzip
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from fairnessbench.errors import InputError

Line = TypeVar("Line", bound=BaseModel)


def numbered_lines(path: Path, encoding: str = "utf-8-sig") -> Iterator[tuple[int, str]]:
    """The lines that are not blank, without their line ends. The file may be gzipped."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding=encoding) as file:
            for number, line in enumerate(file, 1):
                if "\0" in line:  # UTF-16 without a byte-order mark would pass as UTF-8
                    raise UnicodeError
                if line.strip():
                    yield number, line.rstrip("\n")
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is not a whole gzip file ({error}).") from error


def read_lines(path: Path, encoding: str = "utf-8-sig") -> list[str]:
    return [line.strip() for _, line in numbered_lines(path, encoding)]


def is_json_lines(path: Path) -> bool:
    return any(suffix.lower() in (".jsonl", ".ndjson", ".json") for suffix in path.suffixes[-2:])


def read_json_lines(path: Path, kind: type[Line]) -> Iterator[Line]:
    for number, line in numbered_lines(path):
        try:
            yield kind.model_validate_json(line)
        except ValidationError as error:
            raise InputError.from_validation(f"{path}, line {number}", error) from error
