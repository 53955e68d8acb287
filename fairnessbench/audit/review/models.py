"""What a commission is asked, what each member returns, and what that adds up to."""

from typing import Literal

from pydantic import Field

from fairnessbench.audit.base import Record
from fairnessbench.audit.scan.models import ScanFindings

Outcome = Literal["unanimous", "majority", "tie", "no majority", "one verdict", "unanswered"]


class ReviewOptions(Record):
    members: list[str] = Field(default=[], description="The commission's members.")
    case: str | None = Field(default=None, description="What the classifier decides, and for whom.")
    forms: list[str] = Field(default=[], description="The returned forms, or folders of them.")


class Question(Record):
    number: int
    topic: str
    text: str
    choices: list[str]


class Statement(Record):
    scan_id: str = Field(description="A digest of the scan's findings, which ties each form to them.")
    case: str | None = Field(description="What the classifier decides, in the organiser's words.")
    questions: list[Question]
    scan: ScanFindings


class Answer(Record):
    member: str
    verdict: str | None
    reasons: str
    conditions: str

    @property
    def is_blank(self) -> bool:
        return not (self.verdict or self.reasons or self.conditions)


class Member(Record):
    name: str
    form: Literal["filled", "unfilled", "not returned"]
    affiliation: str = ""
    date: str = Field(default="", description="As the member wrote it.")
    remarks: str = ""


class Form(Record):
    file: str
    scan_id: str
    member: Member
    answers: list[Answer] = Field(description="One for each question, blank or not.")


class Tally(Record):
    question: Question
    outcome: Outcome
    verdict: str | None = Field(description="Null unless over half of two or more verdicts agree.")
    votes: dict[str, list[str]] = Field(description="The members behind each verdict, the commonest first.")
    dissent: list[str] = Field(description="The members whose verdict is not the majority's.")
    no_verdict: list[str]
    answers: list[Answer] = Field(description="Each member's own words. Blank answers are left out.")


class Advice(Record):
    tallies: list[Tally]
    unanswered: list[int] = Field(description="The questions on which nobody gave a verdict.")
    members: list[Member]
    statement: Statement
