"""Deciding what each view's columns are, and so how it becomes numbers. Later data follows the plan of `fit`."""

import re
from typing import Any, get_args

import msgspec
import numpy as np
import pandas as pd

from manyview.core.errors import InputError, examples, note, unknown
from manyview.data.tables.settings import Settings
from manyview.io.endings import IMAGE_ENDINGS, VIDEO_ENDINGS
from manyview.io.folders import ending
from manyview.io.smiles import CODE, look_like_smiles
from manyview.io.tables.columns import as_numbers
from manyview.io.tables.id_columns import WIDE
from manyview.io.tables.layout import is_value
from manyview.io.tables.table import Table, names
from manyview.io.tables.vocabulary import LABEL_COLUMN
from manyview.views.featuriser import TABULAR, ColumnType, Featuriser, RawView, texts_of
from manyview.views.images.featuriser import Pictures
from manyview.views.molecules.featuriser import Molecules
from manyview.views.tabular import Tabular, is_na_a_level, looks_like_date
from manyview.views.text import Text
from manyview.views.video.featuriser import Clips

GUESSED_FROM = 2000  # cells of a column, at even steps
DECORATED_NUMBER = re.compile(r"[^\w\s]{0,2} ?\d[\d.,' ]*([^\w\s]{0,2}| [^\d\s]{1,4})")  # such as $12.99, 45% or 12 kg
FILE_TYPES: dict[ColumnType, frozenset[str]] = {"image": IMAGE_ENDINGS, "video": VIDEO_ENDINGS}
FEW_LEVELS = 20  # a column with no more is a category, if they repeat at all
SHORT = 3  # words, on average, in the levels of a category that has more


def guess_type(texts: list[str]) -> ColumnType:
    """Return what a column's cells are. A few stray cells do not change that, so that reading it names them."""
    cells = list(filter(None, texts))
    cells = cells[:: 1 + len(cells) // GUESSED_FROM]
    if 2 * sum(map(is_value, cells)) >= len(cells):
        return "number"
    endings = list(map(ending, cells))
    for kind, known in FILE_TYPES.items():
        if 2 * sum(own in known for own in endings) > len(cells):
            return kind
    if 2 * sum(map(looks_like_date, cells[:9])) > len(cells[:9]):
        return "date"
    levels = set(cells)
    are_smiles = look_like_smiles(cells) and not all(map(CODE.fullmatch, levels))
    if len(levels) <= min(FEW_LEVELS, len(cells) / 2):
        return "smiles" if are_smiles and sum(map(len, levels)) > 8 * len(levels) else "category"
    if 2 * sum(map(bool, map(DECORATED_NUMBER.fullmatch, cells))) > len(cells):
        return "number"  # which reading then refuses, where a sentence encoder would make nonsense of it
    is_short = sum(len(level.split()) for level in levels) <= SHORT * len(levels)
    return "smiles" if are_smiles else "category" if is_short and len(levels) <= len(cells) / 2 else "text"


def check_types(tables: list[Table], settings: Settings) -> None:
    """Raise InputError if `--type` names neither a view nor one of their columns."""
    known = [name for table in tables for name in (table.name, *(() if table.columns is None else table.columns))]
    for name in settings.types:
        if name.casefold() not in map(str.casefold, known):
            raise unknown("view or column", name, known)


def plan_for(table: Table, settings: Settings) -> Featuriser | None:
    """Return a view's fitted featuriser, or None for a whole table that is to be read as numbers.

    Raises:
        InputError: If its columns cannot share a view.
    """
    if (types := _types(table, settings)) is None:
        return None
    assert table.columns is not None
    if not (columns := list(table.columns)):
        raise InputError(
            f"{table.origin}: has no column left once labels and dropped ones are set aside. Leave it out."
        )
    if set(types) <= TABULAR:
        return Tabular.fit(table, columns, types)
    if set(types) <= {"text", "category"}:
        return Text.fit(table, columns, types, settings.text_model)
    if len(set(types)) > 1:
        listed = ", ".join(f"{name} ({kind})" for name, kind in zip(columns[:8], types, strict=False))
        raise InputError(
            f"{table.origin}: its columns cannot share a view: {listed}. Give them views of their own with --columns, "
            f"or correct a type with --type COLUMN=TYPE, which is one of {examples(get_args(ColumnType), 9)}."
        )
    if types[0] == "smiles":
        return Molecules.fit(table, columns, types)
    pictures = Pictures.fit(table, columns, types, settings.image_model, settings.image_size)
    return pictures if types[0] == "image" else Clips(columns, types, pictures.backbone, pictures.size, settings.scene)


def _types(table: Table, settings: Settings) -> list[ColumnType] | None:
    told = {name.casefold(): kind for name, kind in settings.types.items()}
    if table.columns is None:
        return None
    stated = [told.get(name.casefold(), told.get(table.name.casefold())) for name in table.columns] if told else []
    if isinstance(table, RawView) or any(stated):
        return [
            (stated and stated[position]) or guess_type(texts_of(table, position)) for position in range(table.shape[1])
        ]
    # In a whole table, words are taken only as categories, as a clinical table has. Others are more likely a mistake.
    if not isinstance(table.values, pd.DataFrame) or table.shape[1] > WIDE:
        return None
    types: list[ColumnType] = ["number"] * table.shape[1]
    for position, dtype in enumerate(table.values.dtypes):
        if dtype.kind not in "biufc" and (kind := guess_type(texts := texts_of(table, position))) != "number":
            name, levels = table.columns[position], set(texts) - {""}
            is_label = LABEL_COLUMN.fullmatch(name) and name not in settings.keep
            varies = len(levels) + is_na_a_level(names(table.column(position))) > 1
            if kind != "category" or is_label or not varies or any(map(is_value, levels)):
                as_numbers(table.take_columns(np.array([position])))  # so that the error names this column
                return None
            types[position] = kind
    if categories := [name for name, kind in zip(table.columns, types, strict=True) if kind == "category"]:
        note(
            f"{table.origin}: the column(s) {examples(categories, 20)} are used as features, as categories. If one "
            "is a label, name it with --label-column or --drop."
        )
    return types if categories else None


def saved(plan: Featuriser) -> dict[str, Any]:
    """Return a featuriser as what JSON can hold."""
    return msgspec.to_builtins(plan)


def restored(plan: dict[str, Any]) -> Featuriser:
    """Return the featuriser that `saved` described."""
    return msgspec.convert(plan, Tabular | Text | Pictures | Clips | Molecules)
