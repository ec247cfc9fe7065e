"""Pascal VOC's and COCO's annotations, matched to the pictures that they describe."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from xml.etree import ElementTree

from manyview.core.boxes import CROWD, DIFFICULT, PLAIN
from manyview.core.errors import InputError, examples, note, reading
from manyview.io.folders import ending, folder_split, walk

Box = tuple[float, float, float, float]  # xmin, ymin, xmax, ymax, from 0 at the top left corner of the picture


@dataclass
class Annotation:
    """Of one picture."""

    size: tuple[int, int] | None = None  # the width and height that the boxes were drawn on
    boxes: list[Box] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    status: list[int] = field(default_factory=list)

    def add(self, box: Box, name: str, status: int) -> None:
        self.boxes.append(box)
        self.names.append(name)
        self.status.append(status)


def find_annotations(paths: list[Path], ids: list[str]) -> tuple[dict[str, Annotation], dict[str, bool]]:
    """Each annotated picture's boxes, and where VOC's ImageSets or split folders say so, whether it is for testing."""
    files = [
        Path(file)
        for path in paths
        if path.is_dir()
        for file in walk(str(path))
        if ending(file) in (".xml", ".json", ".txt")
    ]
    named = [path for path in paths if path.suffix.lower() == ".json"]
    voc = [] if named else [file for file in files if file.suffix.lower() == ".xml"]
    coco = named or ([] if voc else [file for file in files if file.suffix.lower() == ".json"])
    pictures, found, lost = _Pictures(ids), dict[str, Annotation](), []
    described = [*filter(None, map(_from_voc, voc)), *(item for file in coco for item in _from_coco(file, bool(named)))]
    for file, name, annotation in described:
        if (id_ := pictures.find(name, file)) is None:
            lost.append(name)
        elif found.setdefault(id_, annotation) is not annotation:
            raise InputError(f"{file}: {id_} is annotated twice. Keep one annotation, or name the JSON file to use.")
    if lost:
        note(f"{len(lost)} annotated picture(s) are not in the folder: {examples(lost)}.")
    return found, _image_sets(files, ids)


class _Pictures:
    def __init__(self, ids: list[str]) -> None:
        self.by_stem: dict[str, list[PurePosixPath]] = {}
        for id_ in map(PurePosixPath, ids):
            self.by_stem.setdefault(id_.stem.casefold(), []).append(id_)

    def find(self, name: str, annotation_file: Path) -> str | None:
        """By name. Among namesakes, by the folders that the annotation names or lies in."""
        wanted = PurePosixPath(name.replace("\\", "/"))
        matches, hints = self.by_stem.get(wanted.stem.casefold(), []), {*wanted.parts, *annotation_file.parts}
        scores = [sum(part in hints for part in match.parts) for match in matches]
        if scores.count(max(scores, default=0)) > 1:
            raise InputError(f"{annotation_file}: {name} could be any of {examples(matches)}. Rename them.")
        return str(matches[scores.index(max(scores))]) if matches else None


def _from_voc(file: Path) -> tuple[Path, str, Annotation] | None:
    """The file's own name is trusted, as the `filename` within is often out of date."""
    with reading(file, "a Pascal VOC annotation"):
        root = ElementTree.parse(file).getroot()
        if root.tag.lower() != "annotation":
            return None
        width, height = (int(float(root.findtext(f"size/{side}") or 0)) for side in ("width", "height"))
        annotation = Annotation((width, height) if width and height else None)
        for item in root.findall("object"):
            left, top, right, bottom = (float(_text(item, f"bndbox/{key}")) for key in ("xmin", "ymin", "xmax", "ymax"))
            difficult = (item.findtext("difficult") or "").strip().lower() in ("1", "true")
            # VOC numbers pixels from 1, and a box includes its last row and column.
            annotation.add((left - 1, top - 1, right, bottom), _text(item, "name"), DIFFICULT if difficult else PLAIN)
    return file, file.name, annotation


def _text(item: ElementTree.Element, path: str) -> str:
    if not (text := (item.findtext(path) or "").strip()):
        raise ValueError(f"an object lacks its {path}")
    return text


def _from_coco(file: Path, named: bool) -> Iterator[tuple[Path, str, Annotation]]:
    """A JSON file that merely lies in the folder may be something else."""
    with reading(file, "COCO annotations"):
        text = file.read_text(encoding="utf-8-sig")
        content = json.loads(text) if named or '"annotations"' in text else None
        if not (isinstance(content, dict) and {"images", "annotations", "categories"} <= content.keys()):
            if named:
                raise ValueError("it needs images, annotations and categories")
            return
        names = {str(category["id"]): str(category["name"]).strip() for category in content["categories"]}
        pictures = {}
        for image in content["images"]:
            size = (int(image["width"]), int(image["height"])) if image.get("width") else None
            pictures[str(image["id"])] = (file, image["file_name"], Annotation(size))
        for item in content["annotations"]:
            left, top, width, height = map(float, item.get("bbox") or (0, 0, 0, 0))
            if str(item["image_id"]) not in pictures or str(item["category_id"]) not in names:
                raise ValueError(f"annotation {item.get('id')} names an image or category that is not listed")
            box, name = (left, top, left + width, top + height), names[str(item["category_id"])]
            pictures[str(item["image_id"])][2].add(box, name, CROWD if int(item.get("iscrowd") or 0) else PLAIN)
    yield from pictures.values()


def _image_sets(files: list[Path], ids: list[str]) -> dict[str, bool]:
    """The test part is test.txt, or else val.txt."""
    lists = {file.stem.lower(): file for file in files if file.parent.name.lower() == "main"}
    if (file := lists.get("test") or lists.get("val") or lists.get("validation")) is None:
        held_out = folder_split(ids, has_classes=False)
        return {} if held_out is None else dict(zip(ids, held_out.tolist(), strict=True))
    with reading(file, "UTF-8 text"):
        names = {
            "/" + line.strip().casefold().replace("\\", "/") for line in file.read_text("utf-8-sig").splitlines()
        } - {"/"}

    def tails(id_: str) -> Iterator[str]:
        for path in (f"/{id_}", f"/{id_.rpartition('.')[0]}"):
            yield from (path[place:].casefold() for place, character in enumerate(path) if character == "/")

    tested = {id_: not names.isdisjoint(tails(id_)) for id_ in ids}
    if names and not any(tested.values()):
        raise InputError(
            f"{file}: lists none of the pictures, which are such as {examples(ids, 1)}. Mend or remove it."
        )
    return tested if len(set(tested.values())) > 1 else {}
