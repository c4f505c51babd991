"""A JSON file for each image, as X-AnyLabeling writes it."""

import json
from pathlib import Path
from typing import Any

from bwpdet.data.split import NoLabels, parse_objects
from bwpdet.files import clip, parse_numbers, read_text
from bwpdet.types import Labels, Row

# By a key that marks them, at the top or in the first item of a list.
_OTHER_FORMATS = {
    "categories": "COCO's",
    "data": "Label Studio's",
    "annotations": "CreateML's",
    "objects": "Supervisely's",
    "_via_settings": "VIA's",
}


def load_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except (json.JSONDecodeError, RecursionError) as error:
        raise ValueError(f"{path} is not well-formed JSON: {clip(error)}") from error


def _shape(shape: dict[str, Any]) -> Row:
    kind, outline = shape["shape_type"], parse_numbers([value for x, y in shape["points"] for value in (x, y)])
    if kind == "rectangle" and len(outline) == 4:
        left, top, right, bottom = outline
        outline = [left, top, right, top, right, bottom, left, bottom]
    if kind not in ("rotation", "rectangle", "quadrilateral", "polygon") or len(outline) < 6:
        raise ValueError(f"expected a box or a polygon, got a {kind} of {len(outline) // 2} points")
    if shape["label"] is None or not (name := str(shape["label"]).strip()):
        raise ValueError("its label is empty")
    return outline, name, shape.get("difficult") in (True, "true")


def read_json(path: Path) -> Labels:
    contents = load_json(path)
    if not isinstance(contents, dict) or not isinstance(contents.get("shapes"), list):
        first = contents[0] if isinstance(contents, list) and contents else contents
        known = (name for key, name in _OTHER_FORMATS.items() if isinstance(first, dict) and key in first)
        raise NoLabels(f"{path} is {next(known, 'an unknown kind of')} JSON; only X-AnyLabeling's is read")
    return Labels.from_rows(parse_objects(path, contents["shapes"], _shape))
