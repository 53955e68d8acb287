"""Answer forms as files."""

import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from fairnessbench.audit.review.form_text import blank_form, parse_form
from fairnessbench.audit.review.models import Form, Statement
from fairnessbench.errors import InputError
from fairnessbench.tables.options import codec

MAX_FORM_BYTES = 2**20
UNNAMED = "answer-form"
# What editors and file managers leave in a folder.
CLUTTER = re.compile(r"[.~].*|.*~|thumbs\.db|desktop\.ini|__macosx", re.IGNORECASE)

Encodings = Mapping[str, str]  # by file name, and under "" for the rest; the default is UTF-8


def write_forms(
    statement: Statement, folder: Path, members: Sequence[str] = (), encodings: Encodings | None = None
) -> list[Path]:
    """A form for each member, or one to copy. A form that exists is left alone; the new ones are returned."""
    forms: dict[Path, str] = {}
    for member in members or [""]:
        stem = re.sub(r"\W+", "-", member.casefold()).strip("-")[:60] or UNNAMED
        if (path := folder / f"{stem}.txt") in forms:
            raise InputError(f"The members {forms[path]!r} and {member!r} need names that differ more.")
        text = path.read_bytes().decode(_codec(path, encodings), "replace") if path.exists() else None
        if text is not None and statement.scan_id not in text.lower():
            raise InputError(
                f"{path} exists and is not a form for this scan, or needs --encoding. Use another folder."
            )
        forms[path] = member
    folder.mkdir(parents=True, exist_ok=True)
    new = [path for path in forms if not path.exists()]
    for path in new:
        # The byte-order mark makes Notepad and Word keep UTF-8 when they save the form again.
        with path.open("x", encoding="utf-8-sig", newline="\r\n") as file:
            file.write(blank_form(statement, forms[path]))
    return new


def read_forms(
    statement: Statement, places: Iterable[Path], encodings: Encodings | None = None
) -> list[Form]:
    """Forms, or folders of them. A file that is no form is refused, since skipping it could silence a member."""
    forms, problems = [], []
    for path in {path.resolve(): path for place in places for path in _files(place)}.values():
        try:
            forms.append(parse_form(_text(path, _codec(path, encodings)), statement, str(path)))
        except InputError as error:
            problems.append(f"{path}: {error}")
    if problems:
        raise InputError("\n".join(problems))
    return forms


def _files(place: Path) -> list[Path]:
    if not place.is_dir():
        return [place]
    return sorted(path for path in place.iterdir() if not CLUTTER.fullmatch(path.name))


def _codec(path: Path, encodings: Encodings | None) -> str:
    encodings = encodings or {}
    return codec(encodings.get(path.name) or encodings.get("", "utf-8"))


def _text(path: Path, encoding: str) -> str:
    if path.is_dir():
        raise InputError("it is a folder. Name a folder that holds only forms, or the forms themselves.")
    if path.stat().st_size > MAX_FORM_BYTES:
        raise InputError("it is larger than 1 MB, which is the limit for a form.")
    content = path.read_bytes()
    if content.startswith((b"{\\rtf", b"PK", b"%PDF")):
        raise InputError("it was saved as a document. Open it and save it as plain text (.txt) in UTF-8.")
    try:
        return content.decode(encoding)
    except UnicodeError as error:
        raise InputError(
            f"it is not {encoding.removesuffix('-sig').upper()} text. Save it as plain text (.txt) in UTF-8, or name "
            f"its encoding, as in --encoding {shlex.quote(f'{path.name}=utf-16')}."
        ) from error
