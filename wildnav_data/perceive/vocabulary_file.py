"""Vocabularies as CSV files: the shipped one, and users' own."""

import re
import unicodedata
from pathlib import Path

from pydantic import ValidationError

from wildnav_data.io.spreadsheet import blaming, read_table
from wildnav_data.perceive.vocabulary import Category, Vocabulary

URBAN_FILE = Path(__file__).with_name("urban.csv")
LARGEST_MB = 1
OTHER_NAMES = {
    **dict.fromkeys(("height", "height_m"), "typical_height_m"),
    **dict.fromkeys(("width", "width_m"), "typical_width_m"),
    "moving": "moves",
}


def read_vocabulary(file: Path) -> Vocabulary:
    with blaming(file):
        rows = read_table(file, list(Category.model_fields), OTHER_NAMES, LARGEST_MB)
        if not (categories := tuple(_category(line, cells) for line, cells in rows)):
            raise ValueError("it lists no category; add a row for each below the header")
        try:
            return Vocabulary(categories)
        except ValidationError as error:
            raise ValueError(_reason(error)) from None


def _category(line: int, cells: dict[str, str]) -> Category:
    try:
        return Category.model_validate({column: _value(column, cell) for column, cell in cells.items()})
    except ValidationError as error:
        column = str(next(iter(error.errors()[0]["loc"]), ""))
        what = f" has {column} '{cells[column]}'" if column in cells else f" has no {column}" if column else ""
        raise ValueError(f"line {line}{what}: {_reason(error)}") from None


def _value(column: str, cell: str) -> str | list[str]:
    if column == "name":
        return cell
    cell = unicodedata.normalize("NFKC", cell)  # East Asian keyboards type wide digits and commas
    if column in ("prompts", "synonyms"):
        return [words for words in re.split(r"[,;|\n]", cell) if words.strip()]
    if column in ("typical_height_m", "height_spread", "typical_width_m"):
        # No valid value reaches a thousand, so a comma can only be a decimal mark.
        return cell.replace(",", ".").removesuffix("m").strip()
    return re.sub(r"[\s-]+", "_", cell.lower())


def _reason(error: ValidationError) -> str:
    return error.errors()[0]["msg"].removeprefix("Value error, ")


URBAN = read_vocabulary(URBAN_FILE)
