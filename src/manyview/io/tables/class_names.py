"""Labels as class names: the spellings of one name are one class, and different names never merge."""

import re
import unicodedata
from typing import Any

import numpy as np

from manyview.core.errors import examples, note
from manyview.io.tables.vocabulary import MISSING

WORD = re.compile(r"[^\W\d_]+")
SHORT_WORDS = ("no", "ok", "wt", "ko")
# In a genotype such as AaBb or Cy/cy each gene is written twice, and its letter case tells the alleles apart.
GENOTYPE = re.compile(r"(?<![a-z])(?:([a-z]{1,3}\d*)[/|]?\1)+(?![a-z])")


def class_names(texts: list[str]) -> np.ndarray:
    """Each text's class, or None for a missing label. The result does not depend on the order of the texts."""
    spelled = {text: _standard(text) for text in set(texts)}
    cases: dict[str, set[str]] = {}
    for name in set(spelled.values()).difference(MISSING):
        cases.setdefault(name.casefold(), set()).add(name)
    classes: dict[str, Any] = {name: name for variants in cases.values() for name in variants}
    for folded in sorted(folded for folded, variants in cases.items() if len(variants) > 1):
        variants = sorted(cases[folded], key=lambda name: (name.isupper(), name.islower(), name))
        if _is_code(folded) or not all(map(_has_ordinary_case, variants)):
            note(f"The labels {examples(variants)} differ only in letter case, and are taken as different classes.")
        else:
            note(f"The labels {examples(variants)} are taken as one class, {variants[0]!r}.")
            classes |= dict.fromkeys(variants, variants[0])
    return np.array([classes.get(spelled[text]) for text in texts], object)


def _standard(text: str) -> str:
    """Without the differences that cannot be seen, and with a whole number written as one."""
    text = " ".join(re.sub("[\u200b\ufeff]", "", unicodedata.normalize("NFC", text)).split())
    number = re.fullmatch(r"(?:\+|([-\N{MINUS SIGN}]))?(\d+)(?:\.0+)?", text)
    return "-" * bool(number[1] and number[2] != "0") + number[2] if number else text


def _is_code(folded: str) -> bool:
    """Whether letter case is likely to carry meaning: in a letter or two, a haplotype such as ABc, or a genotype."""
    letters = "".join(WORD.findall(folded))
    is_short = len(letters) <= 2 and letters not in SHORT_WORDS
    return is_short or "abcdefgh".startswith(letters) or bool(GENOTYPE.search(folded))


def _has_ordinary_case(name: str) -> bool:
    return all(word in (word.lower(), word.upper(), word.capitalize()) for word in WORD.findall(name))
