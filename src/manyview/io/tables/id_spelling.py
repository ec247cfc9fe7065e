"""Pairing the ids that tools spell differently: file names, sequencing barcodes, and names that R has changed."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import combinations
from typing import NamedTuple

import pandas as pd

from manyview.core.errors import note
from manyview.io.endings import IMAGE_ENDINGS, MOLECULE_ENDINGS, VIDEO_ENDINGS
from manyview.io.tables.table import names

FILE_ENDINGS = IMAGE_ENDINGS | VIDEO_ENDINGS | MOLECULE_ENDINGS
# These folders say where files are kept. Any other, such as train or tumour, may tell two samples apart.
NEUTRAL_FOLDER = re.compile(r"\.*|data(set)?|(jpeg)?(image|img|photo|picture|clip|video|file)s?", re.IGNORECASE)
TCGA_BARCODE = re.compile(r"TCGA[-._](\w\w)[-._]([^\W_]{4})(?:[-._](\d\d)([A-Z]?)(?:[-._].*)?)?", re.IGNORECASE)
CELL_BARCODE = re.compile(r"(.*[ACGT]{8})[-.](\d+)")
R_NAME = re.compile(r"[^\W\d_][\w.]*")
JUDGED_IDS = 100  # The first ids of a list show which rules are worth trying.

# A step returns what it keeps of an id, and a mark for what it removes. Two ids that keep the same text are one sample
# only if one's mark begins with the other's. So S1 may be S1-1, but S1-1 is never S1-2.
Step = Callable[[str], tuple[str, str]]
Keyed = list[tuple[str, str, list[str]]]  # For each id: what the steps keep of it, the id itself, and their marks.


class Spelling(NamedTuple):
    """Lists of ids in which each sample has one spelling.

    Attributes:
        ids: The lists as text. A sample is spelt as in the first list that has it.
        rule: How ids were paired, with an example. It is empty if no id was changed.
        obstacle: A sentence on why more ids could not be paired, if a rule came close.
    """

    ids: list[pd.Index]
    rule: str = ""
    obstacle: str = ""

    def announce(self, origin: str, what: str = "ids") -> None:
        """Issue a note with the rule, if there is one. `origin` names the inputs, and `what` their lists."""
        if self.rule:
            note(f"{origin}: the {what} are spelt differently, and are matched one to one {self.rule}.")

    def paired(self) -> int:
        """Return how many ids of the first list the second list has too."""
        return int(self.ids[0].isin(self.ids[1]).sum())


def common_spelling(*lists: pd.Index) -> Spelling:
    """Give each sample one spelling, by the rule that pairs the most ids one to one.

    Args:
        lists: The ids of each view or file. A list that has no name and only numbers the rows is left as it is.

    Returns:
        The lists in their order, which are unchanged unless a rule applies.

    Example:
        >>> common_spelling(pd.Index(["cats/7.jpg", "dogs/9.jpg"]), pd.Index([9, 7])).ids[1].tolist()
        ['dogs/9.jpg', 'cats/7.jpg']
    """
    texts = list(map(names, lists))
    free = [n for n, ids in enumerate(texts) if lists[n].name is not None or not _are_row_numbers(ids)]
    distinct = [list(dict.fromkeys(texts[n].tolist())) for n in free]
    everywhere = set(distinct[0]).intersection(*distinct[1:]) if free else set()
    unpaired = [[id_ for id_ in ids if id_ not in everywhere] for ids in distinct]
    best, most, obstacle = Spelling(texts), 0, ""
    for description, steps in _rules(distinct) if sum(map(bool, unpaired)) > 1 else ():
        # Most rules fail on the unpaired ids alone, which are often few.
        changes = _changes(shared := _shared(unpaired, steps))
        if (gain := len(set().union(*changes))) <= most:
            continue
        shared = _shared(distinct, steps) if everywhere else shared
        if 2 * min(len(own) for own in shared if own) < min(map(len, distinct)):  # so few pairs may be chance
            continue
        if clash := _clash(shared):
            obstacle = f" They cannot be matched {description}, as that would make one sample of {clash}."
            continue
        respelt = list(texts)
        for n, change in zip(free, changes, strict=True):
            respelt[n] = pd.Index([change.get(id_, id_) for id_ in texts[n].tolist()], dtype=object)
        old, new = next(pair for change in changes for pair in change.items())
        best, most = Spelling(respelt, f"{description}: {old!r} is {new!r}"), gain
    return best._replace(obstacle=obstacle)


def spelt_as_in(ids: Sequence[str], id_: str) -> str:
    """Return an id as the list spells it, if a rule pairs it with just one of those, and otherwise as it is."""
    return common_spelling(pd.Index(ids), pd.Index([id_], name="id")).ids[1][0]


def without_ending(id_: str) -> str:
    """Return an id without its ending, if it is the name of an image, a clip or a molecule's file."""
    stem, dot, ending = id_.rpartition(".")
    return stem if dot + ending.lower() in FILE_ENDINGS else id_


def _are_row_numbers(ids: pd.Index) -> bool:
    if not all(map(str.isdigit, ids[:JUDGED_IDS])):
        return False
    return set(ids) in (set(map(str, range(start, len(ids) + start))) for start in (0, 1))


def _cut(id_: str, steps: Sequence[Step]) -> tuple[str, str, list[str]]:
    key, marks = id_, []
    for step in steps:
        key, mark = step(key)
        marks.append(mark)
    return key, id_, marks


def _shared(lists: list[list[str]], steps: Sequence[Step]) -> list[Keyed]:
    """Return each list's ids whose key another list has too."""
    keyed = [[_cut(id_, steps) for id_ in ids] for ids in lists]
    holders = Counter(key for own in keyed for key in {key for key, _, _ in own})
    return [[entry for entry in own if holders[entry[0]] > 1] for own in keyed]


def _changes(shared: list[Keyed]) -> list[dict[str, str]]:
    """Return, for each list, the ids that an earlier one spells differently, with that spelling."""
    first = {key: id_ for own in reversed(shared) for key, id_, _ in own}
    return [{id_: first[key] for key, id_, _ in own if id_ != first[key]} for own in shared]


def _clash(shared: list[Keyed]) -> str:
    """Name two ids that have one key, though they are in the same list or their marks differ."""
    by_key: dict[str, list[tuple[int, str, list[str]]]] = {}
    for number, own in enumerate(shared):
        for key, id_, marks in own:
            by_key.setdefault(key, []).append((number, id_, marks))
    for found in by_key.values():
        for (one, first, ours), (other, second, theirs) in combinations(found, 2):
            if one == other or not all(max(pair).startswith(min(pair)) for pair in zip(ours, theirs, strict=True)):
                return f"{first!r} and {second!r}"
    return ""


def _rules(lists: list[list[str]]) -> Iterator[tuple[str, list[Step]]]:
    """Yield the rules that suit these ids, each with its description. Those that remove less come first."""
    heads = [ids[:JUDGED_IDS] for ids in lists]
    seen = [id_ for head in heads for id_ in head]
    if any(without_ending(id_) != id_ for id_ in seen):
        deepest = min(max((1 + id_.count("/") + id_.count("\\") for id_ in ids), default=1) for ids in lists)
        for depth in range(deepest, 0, -1):
            description = "by their file names" if depth == 1 else f"by the last {depth} parts of their paths"
            yield description, [tail := partial(_path_tail, depth)]
            yield f"{description}, without endings", [tail, _stem]
    if any(map(TCGA_BARCODE.fullmatch, seen)):
        for parts, level in ((4, "vial"), (3, "sample"), (2, "patient")):
            yield f"by the {level} in their TCGA barcodes", [partial(_tcga_start, parts)]
    suffixes: list[tuple[str, list[Step]]] = []
    if any(map(CELL_BARCODE.fullmatch, seen)):
        suffixes.append(("without the number that ends a cell's barcode", [_cell_barcode]))
    elif {frozenset(id_.endswith("-1") for id_ in ids) for ids in lists} == {frozenset([True]), frozenset([False])}:
        suffixes.append(("without the suffix -1", [lambda id_: (id_.removesuffix("-1"), "")]))
    yield from suffixes
    # R changes every name in a table, so one whole list must be as R would write it.
    if any(re.search(r"\.|\nX[\d_]", "\n".join(["", *ids])) and all(map(R_NAME.fullmatch, ids)) for ids in lists):
        yield (as_r := "as R's make.names writes them"), [_r_name]
        yield from ((f"{description}, and {as_r}", [*steps, _r_name]) for description, steps in suffixes)


def _path_tail(depth: int, id_: str) -> tuple[str, str]:
    # macOS may store an accent in a file's name as a character of its own.
    parts = unicodedata.normalize("NFC", id_).replace("\\", "/").split("/")
    folders = [f"{name}/" for name in reversed(parts[:-depth]) if not NEUTRAL_FOLDER.fullmatch(name)]
    return "/".join(parts[-depth:]), "".join(folders)


def _stem(id_: str) -> tuple[str, str]:
    """Remove the ending, and any zeros that pad a number, since a table of numbers does not keep them."""
    stem = without_ending(id_)
    padded = re.fullmatch(r"0+(\d+)", stem)
    return (padded[1], f"{stem}/") if padded else (stem, "")


def _tcga_start(parts: int, id_: str) -> tuple[str, str]:
    """Keep the first of site, patient, sample type and vial. The mark is the type, which tells tumour from normal."""
    found = TCGA_BARCODE.fullmatch(id_)
    return ("-".join(["TCGA", *found.groups("")[:parts]]).upper(), found[3] or "") if found else (id_, "")


def _cell_barcode(id_: str) -> tuple[str, str]:
    found = CELL_BARCODE.fullmatch(id_)
    return (found[1], f"{found[2]}/") if found else (id_, "")


def _r_name(id_: str) -> tuple[str, str]:
    name = "X" * (not id_[:1].isalpha()) + re.sub(r"\W", ".", id_)
    return name, "" if name == id_ else f"{id_}/"
