"""The problem statement and the advice as documents."""

import re
from dataclasses import replace

from fairnessbench.audit.document import Document, Section
from fairnessbench.audit.review.models import Advice, Answer, Statement, Tally
from fairnessbench.audit.review.statement import positive_outcome
from fairnessbench.audit.scan.report import describe as describe_scan
from fairnessbench.audit.scan.report import finding_in_words
from fairnessbench.audit.scan.wording import how_sure
from fairnessbench.audit.source import source_sections
from fairnessbench.text import counted

WHY = (
    "A classifier can treat people unfairly without ever being told their sex, origin or age. An ordinary "
    "feature can stand in for one of these. A difference that no law forbids can still be wrong. And the "
    "people affected may be marked out only by several features together, so that nobody thinks to check.",
    "A scan measures where mistakes fall. Whether that is unfair is for people to decide. Each member of the "
    "commission answers in writing; they need not agree, and dissent is recorded.",
)
LAW = (
    "Which grounds are protected, and what can justify a difference, depends on the country and the use. In "
    "Europe, Article 14 of the Convention on Human Rights is one starting point. This document is not legal advice."
)
AUTHORSHIP = (
    "Compiled from the members' forms: verdicts are counted, and everything in quotation marks is a member's "
    "own text. A condition is that member's alone. The forms do not show whether the commission has discussed "
    "or approved this document."
)


def describe_statement(statement: Statement) -> Document:
    questions = [
        Section(f"Question {each.number}: {each.topic}", [each.text, f"Choices: {' / '.join(each.choices)}."])
        for each in statement.questions
    ]
    finding, *appendix = _evidence(statement)
    why, law = Section("Why you are asked", WHY), Section("Legal context", [LAW], page_only=True)
    sections = [finding, replace(why, page_only=True), _method(statement), *questions, law, *appendix]
    return Document(f"Problem statement: {statement.scan.measure}", sections)


def describe_advice(advice: Advice) -> Document:
    overview = [
        f"Question {each.question.number} ({each.question.topic.lower()}). {_result(each)}"
        for each in advice.tallies
    ]
    finding, *appendix = _evidence(advice.statement)
    sections = [Section("Verdicts", [*overview, AUTHORSHIP]), finding, *map(_question, advice.tallies)]
    if remarks := [line for each in advice.members for line in _quoted(f"From {each.name}", each.remarks)]:
        sections.append(Section("Remarks", remarks))
    if unanswered := [
        f"{each.question.number}. {each.question.text}" for each in advice.tallies if not each.votes
    ]:
        sections.append(Section("Unanswered questions", unanswered))
    members = [
        {"member": each.name, "form": each.form, "affiliation": each.affiliation, "date": each.date}
        for each in advice.members
    ]
    sections += [Section("The commission", rows=members), _method(advice.statement), *appendix]
    return Document(f"Advice: {advice.statement.scan.measure}", sections)


def _evidence(statement: Statement) -> list[Section]:
    """The finding, then the tables of the scan's own report as an appendix."""
    scan = statement.scan
    paragraphs = [f"The case: {statement.case}"] if statement.case else []
    paragraphs += finding_in_words(scan)
    if not scan.significant:
        paragraphs.append("The questions do not assume that there is a gap.")
    appendix = [
        replace(section, title=f"Appendix: {section.title}", page_only=True)
        for section in describe_scan(scan).sections
        if section.rows
    ]
    return [Section("What the scan found", paragraphs), *source_sections(scan.source), *appendix]


def _method(statement: Statement) -> Section:
    scan = statement.scan
    share = {
        "accuracy": "cases that the classifier got wrong",
        "fpr": f"cases that it gave {positive_outcome(scan)}, among those whose true outcome was another",
        "fnr": f"cases that it denied {positive_outcome(scan)}, among those whose true outcome it was",
    }
    paragraphs = [
        f"The scan compared a classifier's decisions with the true outcomes of {scan.rows:,} cases, one to a row. "
        f"The {scan.measure} is the share of {share[scan.metric]}."
        if scan.metric
        else f"The scan took the {scan.measure} from the table, for {scan.rows:,} cases, one to a row.",
        "It searched for the groups (or clusters) that fare worst. Such a search finds something even in pure chance, "
        f"so its finding needs a test. {how_sure(scan)} The scan takes the table on trust, and does not show what "
        "causes a gap.",
        f"The answer forms for this scan carry the code {statement.scan_id}.",
    ]
    return Section("How the scan works", paragraphs, page_only=True)


def _result(tally: Tally) -> str:
    counts = ", ".join(f"{choice} {len(names)}" for choice, names in tally.votes.items())
    cast = sum(map(len, tally.votes.values()))
    result = {
        "unanimous": f"Unanimous: {tally.verdict} (all {cast} members).",
        "majority": f"Majority: {tally.verdict} ({len(tally.votes.get(tally.verdict or '', ()))} of {cast} verdicts).",
        "tie": f"A tie, so no joint verdict: {counts}.",
        "no majority": f"No majority, so no joint verdict: {counts}.",
        "one verdict": f"Only one member gave a verdict: {next(iter(tally.votes), '')}.",
        "unanswered": "Unanswered.",
    }[tally.outcome]
    if tally.dissent:
        result += f" Dissent: {', '.join(tally.dissent)}."
    if tally.no_verdict and cast:
        result += (
            f" {len(tally.no_verdict)} of {counted(cast + len(tally.no_verdict), 'member')} gave no verdict."
        )
    return result


def _question(tally: Tally) -> Section:
    paragraphs = [tally.question.text, _result(tally)]
    order = [*tally.votes, None]
    for answer in sorted(tally.answers, key=lambda answer: order.index(answer.verdict)):
        paragraphs += _answer(answer, dissents=answer.member in tally.dissent)
    if silent := [name for name in tally.no_verdict if all(name != each.member for each in tally.answers)]:
        paragraphs.append(f"No answer from {', '.join(silent)}.")
    return Section(f"Question {tally.question.number}: {tally.question.topic}", paragraphs)


def _answer(answer: Answer, dissents: bool) -> list[str]:
    if not answer.verdict:
        stand = f"{answer.member} gives no verdict."
    else:
        stand = f"{answer.member} {'dissents' if dissents else 'answers'}: {answer.verdict}."
    reasons = _quoted(f"Reasons from {answer.member}", answer.reasons)
    conditions = _quoted(f"Conditions from {answer.member}", answer.conditions)
    if answer.verdict == "on conditions" and not conditions:
        conditions = [f"{answer.member} wrote nothing under conditions."]
    return [stand if reasons else f"{stand} No reasons given.", *reasons, *conditions]


def _quoted(label: str, text: str) -> list[str]:
    """Every paragraph carries the label, so that none can pass for a finding or for another member's."""
    return [f"{label}: “{part.strip()}”" for part in re.split(r"\n\s*\n", text) if part.strip()]
