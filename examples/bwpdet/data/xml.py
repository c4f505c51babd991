"""An XML file for each image: HRSC2016, RSDD-SAR, and what roLabelImg and labelImg2 write."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, fromstring

from bwpdet.data.split import NoLabels, parse_objects
from bwpdet.files import clip, parse_numbers, read_bytes
from bwpdet.types import Labels, Scene

_READ = "the XML of HRSC2016, RSDD-SAR, roLabelImg and labelImg2 is read"
_OTHER_DIALECTS = {
    "objects": "FAIR1M's",
    "object/robndbox/x_left_top": "DIOR-R's",
    "object/rotated_bndbox": "SSDD's",
    "object/polygon": "LabelMe's or Roboflow's polygon",
    "image": "CVAT's",
    "track": "CVAT's",
    "images/image": "dlib's",
}


def _numbers(parent: Element, prefix: str, *tags: str) -> list[float]:
    fields = [parent.findtext(prefix + tag, "").strip() for tag in tags]
    if not all(fields):
        raise ValueError(f"<{prefix}{tags[fields.index('')]}> is missing or empty")
    return parse_numbers(fields)


def _object(item: Element) -> tuple[list[float], str, bool]:
    """A box, whose angle turns x towards y as rotloss's does, its class name, and whether it is difficult."""
    name = item.findtext("name", "").strip()
    if item.tag == "HRSC_Object":  # all its kinds of ship are one class, as in the usual benchmark
        box, name = _numbers(item, "mbox_", "cx", "cy", "w", "h", "ang"), "ship"
    elif item.find("robndbox") is not None:
        box = _numbers(item, "robndbox/", "cx", "cy", "w", "h", "angle")
    else:
        left, top, right, bottom = _numbers(item, "bndbox/", "xmin", "ymin", "xmax", "ymax")
        box = [(left + right) / 2, (top + bottom) / 2, right - left, bottom - top, 0]
    if not name:
        raise ValueError("<name> is missing or empty")
    if abs(box[4]) > 2 * math.pi + 0.01:
        raise ValueError(f"the angle must be in radians, got {box[4]}")
    return box, name, float(item.findtext("difficult", "").strip() or 0) != 0


def read_xml(path: Path) -> Labels:
    import torch  # here, since it would double the time that `bwpdet evaluate` takes on other labels

    import rotloss

    contents = read_bytes(path)
    try:
        root = fromstring(contents)
    except (ParseError, ValueError, LookupError) as error:
        raise ValueError(f"{path} is not well-formed XML in UTF-8: {clip(error)}") from error
    dialect = next((name for mark, name in _OTHER_DIALECTS.items() if root.find(mark) is not None), None)
    if dialect or root.tag not in ("HRSC_Image", "annotation"):
        kind = f"{dialect} XML" if dialect else f"XML with the root <{clip(root.tag)}>"
        raise NoLabels(f"{path} is {kind}; only {_READ}")
    objects = parse_objects(path, [*root.iter("HRSC_Object"), *root.iter("object")], _object)
    boxes = torch.tensor([box for box, _, _ in objects], dtype=torch.float64).reshape(-1, 5)
    if root.find(".//polarization") is not None:  # RSDD-SAR has roLabelImg's tags, but its angle is that of <h>
        boxes = boxes[:, [0, 1, 3, 2, 4]]
    outlines = rotloss.box_convert(boxes, "rotloss", "corners").flatten(1).tolist()
    return Labels.from_rows([(outline, row[1], row[2]) for outline, row in zip(outlines, objects, strict=True)])


def refuse_pascal_voc(scenes: Sequence[Scene]) -> None:
    """An upright box of labelImg2 looks like one of Pascal VOC, so only the whole set can tell the two apart."""
    files = [scene.label_file for scene in scenes if scene.label_file and len(scene.labels)]
    if files and not any(re.search(rb"<(HRSC_|robndbox|type>|extra)", read_bytes(path)) for path in files):
        raise NoLabels(f"{files[0]} is Pascal VOC's XML, whose boxes have no angle; only {_READ}")
