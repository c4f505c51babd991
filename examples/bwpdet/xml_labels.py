"""The reader for one XML label file of HRSC2016 or roLabelImg."""

import math
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, fromstring

import numpy as np

from bwpdet.labels import Labels
from bwpdet.text import clip, parse_numbers, read_bytes

_Object = tuple[list[float], str]  # (cx, cy, w, h, radians), class name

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


def _hrsc_object(item: Element) -> _Object:
    """All its kinds of ship are one class, as in the usual benchmark."""
    return _numbers(item, "mbox_", "cx", "cy", "w", "h", "ang"), "ship"


def _rolabelimg_object(item: Element) -> _Object:
    if not (name := item.findtext("name", "").strip()):
        raise ValueError("<name> is missing or empty")
    if item.find("robndbox") is not None:
        return _numbers(item, "robndbox/", "cx", "cy", "w", "h", "angle"), name
    if item.find("type") is None:
        raise ValueError("this is Pascal VOC's XML, whose boxes have no angle; HRSC2016's and roLabelImg's are read")
    left, top, right, bottom = _numbers(item, "bndbox/", "xmin", "ymin", "xmax", "ymax")
    return [(left + right) / 2, (top + bottom) / 2, right - left, bottom - top, 0], name


def read_xml(path: Path) -> Labels:
    """Both give a centre, two sides and an angle in radians that turns x towards y, as rotloss does."""
    import torch  # here, since it would double the time that evaluate.py takes on other labels

    import rotloss

    contents = read_bytes(path)
    try:
        root = fromstring(contents)
    except (ParseError, ValueError, LookupError) as error:
        raise ValueError(f"{path} is not well-formed XML in UTF-8: {clip(error)}") from error
    dialect = next((name for mark, name in _OTHER_DIALECTS.items() if root.find(mark) is not None), None)
    if dialect or root.tag not in ("HRSC_Image", "annotation"):
        kind = f"{dialect} XML" if dialect else f"XML with the root <{clip(root.tag)}>"
        raise ValueError(f"{path} is {kind}; only HRSC2016's and roLabelImg's are read")
    tag, parse = ("HRSC_Object", _hrsc_object) if root.tag == "HRSC_Image" else ("object", _rolabelimg_object)
    boxes, names, difficult = [], [], []
    for number, item in enumerate(root.iter(tag), start=1):
        try:
            box, name = parse(item)
            if abs(box[4]) > 2 * math.pi + 0.01:
                raise ValueError(f"the angle must be in radians, got {box[4]}")
            difficult.append(float(item.findtext("difficult", "").strip() or 0) != 0)
        except ValueError as error:
            raise ValueError(f"{path}, object {number}: {clip(error)}") from None
        boxes.append(box)
        names.append(name)
    corners = rotloss.box_convert(torch.tensor(boxes, dtype=torch.float64).reshape(-1, 5), "rotloss", "corners")
    return Labels(corners.numpy(), tuple(names), np.array(difficult, bool))
