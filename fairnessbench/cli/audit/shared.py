"""The options and the output that the audit commands share."""

import textwrap
import time
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from fairnessbench.cli import options
from fairnessbench.errors import InputError
from fairnessbench.tables.options import ReadOptions
from fairnessbench.terminal import note, print_json, print_table, printable

if TYPE_CHECKING:
    from fairnessbench.audit.base import Audit
    from fairnessbench.audit.document import Document

File = Annotated[Path, Argument(metavar="FILE", help="A CSV, TSV, Excel or Parquet file.")]


def labels(
    pred_column: Annotated[str, Option(metavar="COL", help="The predictions.")] = "pred_label",
    truth_column: Annotated[str, Option(metavar="COL", help="The true outcomes.")] = "truth_label",
    favourable: Annotated[
        str | None, Option(metavar="VALUE", help="The positive class; 1 for 0/1 labels.")
    ] = None,
) -> dict[str, Any]:
    return {"pred_column": pred_column, "truth_column": truth_column, "favourable": favourable}


@dataclass(frozen=True)
class Output:
    as_json: options.Json = False
    out: Annotated[
        Path | None, Option(help="Write an HTML report: to this .html file, or in this folder.")
    ] = None
    aiverify: Annotated[
        Path | None, Option(metavar="FILE", help="Write the result in AI Verify's format.")
    ] = None
    snake_case: Annotated[
        bool, Option("--snake-case", help="With --aiverify, the older spelling of keys.")
    ] = False

    def __post_init__(self) -> None:
        """Refuses before the audit runs, which may take long."""
        if self.snake_case and not self.aiverify:
            raise InputError("--snake-case needs --aiverify FILE.")
        if self.page:
            from fairnessbench.audit import document

            document.check_replaceable(self.page)
        if self.aiverify:
            from fairnessbench.audit.aiverify import export

            export.check_replaceable(self.aiverify)

    @property
    def page(self) -> Path | None:
        return (
            self.out
            if not self.out or self.out.suffix.lower() in (".html", ".htm")
            else self.out / "index.html"
        )


def run_audit(
    audit: "Audit[Any, Any]", file: Path, given: Mapping[str, Any], reading: ReadOptions, output: Output
) -> None:
    from pydantic import ValidationError

    from fairnessbench.tables.read import read_table, refuse_markers

    try:
        chosen = audit.options.model_validate(given)
    except ValidationError as error:
        raise InputError.from_validation("A flag is wrong", error) from error
    started, clock = datetime.now().astimezone(), time.monotonic()
    table = read_table(file, reading)
    refuse_markers(table, [chosen.truth_column, chosen.pred_column], reading)
    findings = audit.run(table, chosen)
    if output.aiverify:
        from fairnessbench.audit.aiverify.export import export_audit

        seconds = time.monotonic() - clock
        export_audit(
            audit, chosen, findings, file, started, seconds, output.aiverify, snake_case=output.snake_case
        )
    present(findings.model_dump(mode="json"), audit.describe(findings), output)


def present(findings: object, document: "Document", output: Output) -> None:
    from fairnessbench.audit.document import write_document

    if output.page:
        write_document(document, output.page)
    if output.as_json:
        print_json(findings)
    else:
        print_document(document)
    if output.page:
        note(f"Report: {output.page.resolve()}")
    if output.aiverify:
        note(f"AI Verify result: {output.aiverify.resolve()}")


def print_document(document: "Document") -> None:
    for i, section in enumerate(section for section in document.sections if not section.page_only):
        print(printable("\n" * bool(i) + f"## {section.title}"))
        for paragraph in section.paragraphs:
            print(textwrap.fill(printable(paragraph), 110))
        if section.rows:
            print_table(section.rows)
