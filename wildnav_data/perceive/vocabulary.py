"""The categories of objects that matter in a street, what detectors call them, and the CSV files that list them."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field, RootModel, ValidationError, field_validator, model_validator

from wildnav_data.io.spreadsheet import read_table
from wildnav_data.stage_settings import StageSettings
from wildnav_format.errors import file_errors_as_usage
from wildnav_format.objects import PERSON

PEOPLE_LABELS = (
    "pedestrian",
    "people",
    "human",
    "man",
    "woman",
    "boy",
    "girl",
    "child",
    "rider",
    "cyclist",
    "person sitting",
)
"""A closed-set detector's labels for someone with a head to blur, in any vocabulary."""
MAX_CATEGORIES = 1000

Role = Literal["vehicle", "two_wheeler", "signal", "sign", "crosswalk"]

URBAN_FILE = Path(__file__).with_name("urban.csv")
MAX_MB = 1
OTHER_NAMES = {
    **dict.fromkeys(("height", "height_m"), "typical_height_m"),
    **dict.fromkeys(("width", "width_m"), "typical_width_m"),
    "moving": "moves",
}


def _letters(label: str) -> str:
    """What is left of a label without its case and punctuation."""
    return re.sub(r"[\W_]", "", label.casefold())


def _plain(words: str) -> str:
    words = " ".join(unicodedata.normalize("NFC", words).lower().split())
    if not _letters(words) or re.search(r"[\x00-\x1f]", words):
        raise ValueError("write plain words")
    return words


Words = Annotated[str, Field(max_length=80), AfterValidator(_plain)]


class Category(StageSettings):
    name: Words
    moves: bool
    """Whether it may, so that the odometry must not take it for a landmark."""
    placement: Literal["standing", "raised", "flat"] = "standing"
    """The box of something raised ends above the ground: a sign's leaves out the pole. Flat things are walked over."""
    typical_height_m: float = Field(0.0, ge=0, le=50)
    height_spread: float = Field(0.3, ge=0.01, le=2)
    """The standard deviation of the height's logarithm: how poor a scale reference the thing is."""
    typical_width_m: float | None = Field(None, gt=0, le=50)
    """Only for things that are about as wide from every side."""
    role: Role | None = None
    """Which custom of the street it calls for in a rationale."""
    marks_crossing: bool = False
    prompts: tuple[Words, ...] = ()
    """What an open-vocabulary detector is asked for, if not the name."""
    synonyms: tuple[Words, ...] = ()
    """What closed-set detectors call it, besides the name."""

    @model_validator(mode="after")
    def _can_be_located(self) -> Self:
        if self.placement != "flat" and not self.typical_height_m:
            raise ValueError(f"'{self.name}' needs a typical_height_m, or the placement flat")
        if self.name == PERSON and not (self.moves and self.placement == "standing"):
            raise ValueError(f"'{PERSON}' moves and is standing; say so, or leave it out")
        return self

    @property
    def phrases(self) -> tuple[str, ...]:
        return self.prompts or (self.name,)

    @property
    def kind(self) -> str:
        """Categories of one kind are taken for each other, as a van is for a car and for a truck."""
        return self.role if self.role and self.moves else self.name


_PERSON = Category(name=PERSON, moves=True, typical_height_m=1.7, height_spread=0.1, typical_width_m=0.55)


class Vocabulary(RootModel[tuple[Category, ...]]):
    """Categories by name. People are always among them, and the order in which they were listed changes nothing."""

    model_config = ConfigDict(frozen=True)

    @field_validator("root")
    @classmethod
    def _completed(cls, categories: tuple[Category, ...]) -> tuple[Category, ...]:
        if len(categories) > MAX_CATEGORIES:
            raise ValueError(f"it has more than the limit of {MAX_CATEGORIES} categories; leave some out")
        if all(category.name != PERSON for category in categories):
            categories = (*categories, _PERSON)
        owners: dict[str, Category] = {}
        for category in categories:
            for label in (category.name, *category.prompts, *category.synonyms):
                if (owner := owners.setdefault(_letters(label), category)) != category:
                    raise ValueError(f"'{label}' stands for both '{owner.name}' and '{category.name}'; keep one")
        return tuple(sorted(set(categories), key=lambda category: category.name))

    def __iter__(self) -> Iterator[Category]:  # type: ignore[override]
        return iter(self.root)

    def __getitem__(self, name: str) -> Category:
        return self._by_name[name]

    @cached_property
    def _by_name(self) -> dict[str, Category]:
        return {category.name: category for category in self}

    def closed_set_labels(self) -> dict[str, list[str]]:
        """For each category, the letters of the labels that mean it. A "child" may be a category and a person too."""
        labels = {category.name: [category.name, *category.synonyms] for category in self}
        labels[PERSON] += PEOPLE_LABELS
        return {name: sorted(set(map(_letters, own))) for name, own in labels.items()}

    def label_ids(self, labels: dict[int, str]) -> dict[str, list[int]]:
        """Which of a closed-set detector's labels mean each category, for the categories that it knows."""
        return {
            name: ids
            for name, own in self.closed_set_labels().items()
            if (ids := [label_id for label_id, label in labels.items() if _letters(label) in own])
        }


def read_vocabulary(file: Path) -> Vocabulary:
    with file_errors_as_usage(file):
        rows = read_table(file, list(Category.model_fields), OTHER_NAMES, MAX_MB)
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
