"""Scans one upload and writes its results beside it. Each line of output is a status for the page."""

import json
import logging
import sys
from logging.handlers import BufferingHandler
from pathlib import Path

from fairnessbench.audit.serve.settings import Settings, fields_named, in_page_words
from fairnessbench.errors import InputError


def scan_upload(upload: Path, settings: Settings) -> list[str]:
    """Gives the result in a few sentences."""
    _progress("Reading the table")
    from fairnessbench.tables.read import read_table, refuse_markers

    table = read_table(upload, settings.reading())
    upload.unlink()
    refuse_markers(table, [settings.truth_column, settings.pred_column], settings.reading())
    # Only now, so that a file that cannot be read is refused sooner.
    from fairnessbench.audit import review, scan
    from fairnessbench.audit.document import write_document
    from fairnessbench.audit.review.report import finding_in_words

    chosen = settings.model_dump(include={"metric", "pred_column", "truth_column", "favourable"})
    findings = scan.bias_scan(table, scan.ScanOptions(**chosen), _progress)
    del table
    _progress("Writing the report")
    statement = review.problem_statement(findings)
    write_document(scan.AUDIT.describe(findings), upload.with_name("report.html"))
    write_document(review.describe_statement(statement), upload.with_name("problem-statement.html"))
    review.write_forms(statement, upload.parent)
    upload.with_name("scan.json").write_text(findings.model_dump_json(indent=1), "utf-8")
    return finding_in_words(findings)


def main(upload: Path, settings: Settings) -> None:
    logging.getLogger("fairnessbench").addHandler(warnings := BufferingHandler(capacity=sys.maxsize))
    try:
        summary = scan_upload(upload, settings)
    except InputError as error:
        message = str(error)
        words = in_page_words(message.removeprefix(f"{upload}: "))
        named = f"{settings.file}: {words}" if message.startswith(str(upload)) else words
        _tell(state="failed", message=named, fields=fields_named(message))
    else:
        _tell(
            state="done",
            summary=summary,
            notes=[in_page_words(each.getMessage()) for each in warnings.buffer],
        )


def _progress(stage: str, share: float | None = None) -> None:
    if share != 1:  # the scan's end is not the page's: the report is still to come
        _tell(state="running", stage=stage, share=share)


def _tell(**status: object) -> None:
    print(json.dumps(status), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Settings.model_validate_json(sys.argv[2]))
