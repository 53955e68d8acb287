"""An answer form is plain text under bracketed headings, so that any editor can fill it in.

The printed parts must come back as they went out. Otherwise a member might answer another question, or words
typed in the wrong place would be lost.
"""

import re
import textwrap
from itertools import zip_longest

from fairnessbench.audit.review.models import Answer, Form, Member, Question, Statement
from fairnessbench.errors import InputError
from fairnessbench.tables.options import listed, quoted, tidy

SPACES = r"[^\S\n]*"  # word processors put in no-break ones
HEADING = re.compile(
    rf"^{SPACES}\[{SPACES}(scan|member|affiliation|date|remarks|(?:question|verdict|reasons|conditions){SPACES}\d+)"
    rf"{SPACES}\]:?",
    re.IGNORECASE | re.MULTILINE,
)
INTRODUCTION = (
    "ANSWER FORM FOR THE REVIEW OF A BIAS SCAN",
    "Read the problem statement first. Type each answer after its heading, on as many lines as you need. "
    "Leave the headings and the printed text as they are.",
    "A verdict is one of the choices given. Your reasons, your conditions (what must be done or hold) and your "
    "remarks are quoted in the advice under your name. You may leave anything blank but your name.",
    "Save this file as plain text (.txt), and return it to whoever sent it to you.",
)
OTHER_SPELLINGS = {
    "on conditions": ("on condition", "yes, on conditions", "yes on conditions"),
    "false positives": ("false positive",),
    "false negatives": ("false negative",),
    "cannot tell": ("can't tell", "can\u2019t tell", "can not tell"),
}


def blank_form(statement: Statement, member: str = "") -> str:
    parts = [*map(_wrapped, INTRODUCTION), f"[Scan] {statement.scan_id}"]
    parts.append(f"[Member] {tidy(member)}\n[Affiliation] \n[Date] \n")
    for question in statement.questions:
        parts.append(f"[Question {question.number}]\n{_printed(question)}")
        parts += [f"[Verdict {question.number}] ", f"[Reasons {question.number}]\n"]
        parts.append(f"[Conditions {question.number}]\n\n")
    return "\n\n".join([*parts, "[Remarks]\n\n"])


def parse_form(text: str, statement: Statement, file: str) -> Form:
    expected, found = (_by_heading(each) for each in (blank_form(statement), text))
    parts = dict(found)
    if "Scan" not in parts:
        raise InputError("it is not an answer form: it has no line that starts with [Scan].")
    if statement.scan_id not in parts["Scan"].casefold():
        raise InputError(
            f"it belongs to the scan {quoted(parts['Scan'])}, but this is {statement.scan_id!r}."
        )
    _check_headings([heading for heading, _ in found], [heading for heading, _ in expected])
    for heading, printed in expected:
        if printed and _letters(parts[heading]) != _letters(printed):
            place = f"under [{heading}]" if heading else "at the top"
            raise InputError(
                f"the printed text {place} was changed or added to. Restore it from a blank form, and put "
                "the member's own words under a verdict, reasons, conditions or remarks."
            )
    name = tidy(parts["Member"])
    answers = [
        Answer(
            member=name,
            verdict=_verdict(parts[f"Verdict {question.number}"], question),
            reasons=parts[f"Reasons {question.number}"],
            conditions=parts[f"Conditions {question.number}"],
        )
        for question in statement.questions
    ]
    is_filled = parts["Remarks"] or not all(answer.is_blank for answer in answers)
    if is_filled and not name:
        raise InputError("it has answers, but no name after [Member].")
    member = Member(
        name=name,
        form="filled" if is_filled else "unfilled",
        affiliation=tidy(parts["Affiliation"]),
        date=tidy(parts["Date"]),
        remarks=parts["Remarks"],
    )
    return Form(file=file, scan_id=statement.scan_id, member=member, answers=answers)


def _by_heading(text: str) -> list[tuple[str, str]]:
    """Each heading with the text below it. The text at the top has the heading ''."""
    pieces = ["", *HEADING.split("\n".join(text.splitlines()))]
    return [
        (re.sub(r"\s*(\d+)", r" \1", heading).capitalize(), below.strip() if tidy(below) else "")
        for heading, below in zip(pieces[::2], pieces[1::2], strict=True)
    ]


def _check_headings(found: list[str], expected: list[str]) -> None:
    for heading, wanted in zip_longest(found, expected):
        if heading == wanted:
            continue
        if wanted and wanted not in found:
            raise InputError(f"the heading [{wanted}] is missing. Put it back, at the start of a line.")
        raise InputError(
            f"[{heading}] is repeated or out of place. If it is part of an answer, remove its brackets."
        )


def _verdict(typed: str, question: Question) -> str | None:
    if tidy(typed) in ("", "-"):
        return None
    for choice in question.choices:
        # Quotes and a full stop change nothing, but a question mark does.
        if tidy(typed).casefold().strip("\"'“”\u2018\u2019.! ") in (choice, *OTHER_SPELLINGS.get(choice, ())):
            return choice
    raise InputError(
        f"[Verdict {question.number}] says {quoted(tidy(typed))}, which is none of {listed(question.choices)}. "
        f"Ask the member to choose one, and to put the rest under [Reasons {question.number}]."
    )


def _printed(question: Question) -> str:
    return f"{_wrapped(question.text)}\nChoices: {' / '.join(question.choices)}"


def _wrapped(text: str) -> str:
    """A column's name must not pass for a heading."""
    return textwrap.fill(tidy(text).replace("[", "(").replace("]", ")"), 76, break_on_hyphens=False)


def _letters(text: str) -> str:
    """The same however an editor wraps the lines or curls the quotes."""
    return re.sub(r"[\W_]", "", tidy(text).casefold())
