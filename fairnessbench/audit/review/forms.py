"""Answer forms as files."""

import codecs
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from fairnessbench.audit.review.form_text import blank_form, parse_form
from fairnessbench.audit.review.models import Form, Statement
from fairnessbench.errors import InputError

MAX_FORM_BYTES = 2**20
UNNAMED = "answer-form"
# What editors and file managers leave in a folder.
CLUTTER = re.compile(r"[.~].*|.*~|thumbs\.db|desktop\.ini|__macosx", re.IGNORECASE)


def write_forms(statement: Statement, folder: Path, members: Sequence[str] = ()) -> list[Path]:
    """A form for each member, or one to copy. A form that exists is left alone; the new ones are returned."""
    forms: dict[Path, str] = {}
    for member in members or [""]:
        stem = re.sub(r"\W+", "-", member.casefold()).strip("-")[:60] or UNNAMED
        if (path := folder / f"{stem}.txt") in forms:
            raise InputError(f"The members {forms[path]!r} and {member!r} need names that differ more.")
        if path.exists() and statement.scan_id.encode() not in path.read_bytes().replace(b"\0", b"").lower():
            raise InputError(f"{path} exists and is not a form for this scan. Use another folder.")
        forms[path] = member
    folder.mkdir(parents=True, exist_ok=True)
    new = [path for path in forms if not path.exists()]
    for path in new:
        # The byte-order mark makes Notepad and Word keep UTF-8 when they save the form again.
        with path.open("x", encoding="utf-8-sig", newline="\r\n") as file:
            file.write(blank_form(statement, forms[path]))
    return new


def read_forms(statement: Statement, places: Iterable[Path]) -> list[Form]:
    """Forms, or folders of them. A file that is no form is refused, since skipping it could silence a member."""
    forms, problems = [], []
    for path in {path.resolve(): path for place in places for path in _files(place)}.values():
        try:
            forms.append(parse_form(_text(path), statement, str(path)))
        except InputError as error:
            problems.append(f"{path}: {error}")
    if problems:
        raise InputError("\n".join(problems))
    return forms


def _files(place: Path) -> list[Path]:
    if not place.is_dir():
        return [place]
    return sorted(path for path in place.iterdir() if not CLUTTER.fullmatch(path.name))


def _text(path: Path) -> str:
    if path.is_dir():
        raise InputError("it is a folder. Name a folder that holds only forms, or the forms themselves.")
    if path.stat().st_size > MAX_FORM_BYTES:
        raise InputError("it is larger than 1 MB, which is the limit for a form.")
    content = path.read_bytes()
    if content.startswith((b"{\\rtf", b"PK", b"%PDF")):
        raise InputError("it was saved as a document. Open it and save it as plain text (.txt) in UTF-8.")
    try:
        is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        return content.decode("utf-16" if is_wide else "utf-8-sig")
    except UnicodeError as error:
        raise InputError(
            "it is not UTF-8 text. Open it and save it as plain text (.txt) in UTF-8."
        ) from error
