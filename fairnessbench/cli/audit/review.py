from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fairnessbench.cli.audit.shared import Output, present
from fairnessbench.cli.bundles import bundle
from fairnessbench.cli.options import comma_list
from fairnessbench.errors import InputError
from fairnessbench.terminal import note


@bundle("output", Output)
def review(
    scan: Annotated[Path, Argument(metavar="SCAN", help="The output of `audit scan --json`.")],
    output: Output,
    forms: Annotated[
        list[Path] | None, Argument(metavar="[FORMS]...", help="The returned forms, or a folder of them.")
    ] = None,
    members: Annotated[str | None, Option(metavar="NAMES", help="The commission's members.")] = None,
    case: Annotated[
        str | None, Option(metavar="TEXT", help="What the classifier decides, and for whom.")
    ] = None,
    encoding: Annotated[
        list[str] | None,
        Option(metavar="[FORM=]NAME", help="Of all forms, or of one, as in ana.txt=utf-16. Repeatable."),
    ] = None,
) -> None:
    """Put a scan's findings to a commission, and compile its answers.

    With --out and no FORMS, writes a problem statement and the answer forms. With FORMS, gives the advice.
    """
    from fairnessbench.audit import review as audit
    from fairnessbench.audit.review.models import ReviewOptions

    started = datetime.now()
    names = [] if members is None else comma_list(members, "--members")
    encodings = {form: name for form, _, name in (text.rpartition("=") for text in encoding or ())}
    if output.out and output.page != output.out:  # in a folder, the advice must not replace the statement
        output = replace(output, out=output.out / ("advice.html" if forms else "problem-statement.html"))
    statement = audit.problem_statement(audit.read_scan(scan), case)
    findings: audit.Advice | audit.Statement
    if forms:
        findings = audit.compile_advice(statement, audit.read_forms(statement, forms, encodings), names)
        document = audit.describe_advice(findings)
    else:
        findings, document = statement, audit.describe_statement(statement)
        if output.page:
            written = audit.write_forms(statement, folder := output.page.parent / "forms", names, encodings)
            kept = max(len(names), 1) - len(written)
            note(f"Forms: {folder.resolve()} ({len(written)} new, {kept} left as they were)")
        elif names:
            raise InputError("Give --out DIR to write the members' forms, or name their returned forms.")
        else:
            note("Give --out DIR to write this statement and its answer forms.")
    arguments = ReviewOptions(members=names, case=case, forms=list(map(str, forms or ()))).model_dump()
    present(findings, document, output, cid="review", arguments=arguments, dataset=scan, started=started)
