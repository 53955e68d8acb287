"""What the page lets a person choose, and messages in the page's words rather than the command's."""

import re
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from fairnessbench.errors import InputError
from fairnessbench.tables.options import ReadOptions

FLAG = re.compile(r"(?<![\w'\"-])--([a-z]+(?:-[a-z]+)*)([= ]?)")
SHOWN_WITH_A_VALUE = ("dates", "decimal", "encoding", "text")


class Settings(BaseModel):
    """Each field is named after the command's flag, and its title is its label on the page."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    file: str = "table.csv"
    metric: Literal["accuracy", "fpr", "fnr"] = "accuracy"
    pred_column: Annotated[str, Field(title="Prediction column")] = "pred_label"
    truth_column: Annotated[str, Field(title="Truth column")] = "truth_label"
    favourable: Annotated[str | None, Field(title="Positive value")] = None
    drop: Annotated[str, Field(title="Columns to leave out")] = ""
    text: Annotated[str, Field(title="Columns of categories")] = ""
    missing: Annotated[str, Field(title="Marks for no value")] = ""
    decimal: Annotated[Literal[".", ","] | None, Field(title="Decimal mark")] = None
    dates: Annotated[Literal["day-first", "month-first"] | None, Field(title="Dates")] = None
    header_line: Annotated[int | None, Field(title="Header line", ge=1)] = None
    sheet: Annotated[str | None, Field(title="Excel sheet")] = None
    encoding: Annotated[str, Field(title="Encoding")] = "utf-8"

    def reading(self) -> ReadOptions:
        missing, text, drop = (
            [item.strip() for item in typed.split(",") if item.strip()]
            for typed in (self.missing, self.text, self.drop)
        )
        return ReadOptions(
            self.encoding, self.sheet, self.header_line, self.decimal, self.dates, missing, text, drop
        )


LABELS = {name: field.title for name, field in Settings.model_fields.items() if field.title}


def read_settings(typed: dict[str, str]) -> Settings:
    """An empty box means the default."""
    try:
        return Settings.model_validate({name: text.strip() for name, text in typed.items() if text.strip()})
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        raise InputError(f"“{LABELS.get(name, name)}”: {problem['msg']}.") from error


def fields_named(message: str) -> list[str]:
    names = (found[1].replace("-", "_") for found in FLAG.finditer(message))
    return [name for name in names if name in LABELS]


def in_page_words(message: str) -> str:
    """`give --dates day-first` becomes `give “Dates” = day-first`."""

    def label(found: re.Match[str]) -> str:
        if not (title := LABELS.get(found[1].replace("-", "_"))):
            return found[0]
        has_value = found[2] == "=" or (found[2] and found[1] in SHOWN_WITH_A_VALUE)
        return f"“{title}”{' = ' if has_value else found[2]}"

    return FLAG.sub(label, message.replace("or --drop it", "or name it under --drop"))
