import json
import os

import numpy as np
import pytest
from bwpdet.data.dota import read_dota
from bwpdet.data.json import read_json
from bwpdet.data.nwpu_ucas import read_nwpu, read_ucas_aod
from bwpdet.data.xml import read_xml
from bwpdet.data.yolo import read_yolo_obb
from bwpdet.files import LABEL_LIMIT

FIRST, SECOND = [10, 20, 50, 20, 50, 40, 10, 40], [60, 10, 90, 10, 90, 30, 60, 30]
FORMATS = {
    "dota": (read_dota, "10 20 50 20 50 40 10 40 ship 0\n60 10 90 10 90 30 60 30 ship 0\n"),
    "ucas": (
        lambda path: read_ucas_aod(path, "ship"),
        "10 20 50 20 50 40 10 40 0 10 20 40 20\n60 10 90 10 90 30 60 30 0 60 10 30 20\n",
    ),
    "nwpu": (read_nwpu, "(10,20),(50,40),2 \n(60,10),( 90, 30),2\n"),
    "yolo": (
        lambda path: read_yolo_obb(path, {0: "ship"}, 100, 50),
        "0 0.10 0.4 0.5 0.4 0.5 0.8 0.10 0.8\n0 0.6 0.2 0.9 0.2 0.9 0.6 0.6 0.6\n",
    ),
}
SPELLINGS = {
    "clean": lambda text: text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr-cr-lf": lambda text: text.replace("\n", "\r\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "bom": lambda text: "\ufeff" + text,
    "blank-lines": lambda text: "\n" + text.replace("\n", "\n \n\n"),
    "tabs": lambda text: text.replace(" ", "\t").replace("\n", "\t\n"),
    "padded": lambda text: "  " + text.replace(" ", "   ").replace("60", "060"),
    "scientific": lambda text: text.replace("0.10", "1e-1").replace("20", "2.000000e+01"),
    "no-final-newline": str.rstrip,
}


@pytest.fixture
def write(tmp_path):
    def write(text):
        path = tmp_path / "метки.txt"
        path.write_bytes(text.encode())
        return path

    return write


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("kind", FORMATS)
def test_every_spelling_gives_the_same_objects(write, kind, spelling):
    read, text = FORMATS[kind]
    labels = read(write(SPELLINGS[spelling](text)))
    np.testing.assert_allclose(labels.corners.reshape(-1, 8), [FIRST, SECOND])
    assert labels.names == ("ship", "ship")
    assert not labels.difficult.any()


@pytest.mark.parametrize("kind", FORMATS)
def test_empty_file_has_no_objects(write, kind):
    labels = FORMATS[kind][0](write(""))
    assert labels.corners.shape == (0, 4, 2)
    assert labels.zero_area.shape == (0,)


def test_dota_headers_difficulty_and_names(write):
    box = "0 0 4 0 4 2 0 2"
    labels = read_dota(write(f"imagesource:GoogleEarth\ngsd:null\n{box} 飞机\n{box} tennis court 1\n{box} 3 2\n"))
    assert labels.names == ("飞机", "tennis court", "3")
    assert labels.difficult.tolist() == [False, True, True]


def test_a_dota_class_name_may_hold_a_number(write):
    labels = read_dota(write("0 0 4 0 4 2 0 2 Pier 7 0\n0 0 4 0 4 2 0 2 Boeing 737 MAX 1"))
    assert (labels.names, labels.difficult.tolist()) == (("Pier 7", "Boeing 737 MAX"), [False, True])


def test_zero_area_boxes_are_kept_and_marked(write):
    rows = ["1 7 1 7 1 9 1 9", "3 3 3 3 3 3 3 3", "0 0 .1 .3 .2 .6 .3 .9", "0 0 4 2 4 0 0 2", "0 0 .01 0 .01 .01 0 .01"]
    assert read_dota(write("".join(f"{row} car\n" for row in rows))).zero_area.tolist() == [1, 1, 1, 0, 0]


def test_nwpu_line_with_two_objects(write):
    labels = read_nwpu(write("(10,20),(50,40),1 (60,10),( 90,30),10 \n"))
    assert labels.names == ("airplane", "vehicle")
    np.testing.assert_array_equal(labels.corners.reshape(-1, 8), [FIRST, SECOND])


@pytest.mark.parametrize(
    ("kind", "line"),
    [
        ("dota", "0 0 4 0 4 2 0 2"),
        ("dota", "0 0 4 0 4 2 0 ship 0"),
        ("dota", "0 0 4 0 4 2 0 2 5 ship 0"),
        ("dota", "0 0 4 0 4 2 0 nan ship 0"),
        ("dota", "0 0 4 0 4 2 0 2 ship hard"),
        ("dota", "0 0 4 0 4 2 0 2 ship 0.9"),
        ("dota", "0 0 4 0 4 2 0 2 ship 0 0"),
        ("dota", "0 0 4 0 4 2 0 2 ship 0 0 0 4 0 4 2 0 2 ship 0"),
        ("dota", "0 0.1 0.4 0.5 0.4 0.5 0.8 0.1 0.8"),
        ("ucas", "0 0 4 0 4 2 0 2"),
        ("nwpu", "(1,2),(3,4),11"),
        ("nwpu", "(1,2),(3,4),1 (5,6)"),
        ("yolo", "0 0.5 0.5 0.1 0.1"),
        ("yolo", "0 0 0 1 0 1 1 0 1 0.9"),
        ("yolo", "1 0 0 1 0 1 1 0 1"),
        ("yolo", "0 0 0 40 0 40 20 0 20"),
    ],
)
def test_malformed_line_is_named(write, kind, line):
    read, text = FORMATS[kind]
    with pytest.raises(ValueError, match=r"метки\.txt, line 4: "):
        read(write(f"{text}\n{line}\n".replace("\n", "\r\r\n")))


def test_other_encodings_are_refused(tmp_path):
    (tmp_path / "a.txt").write_bytes("\n0 0 4 0 4 2 0 2 véhicule".encode("latin-1"))
    with pytest.raises(ValueError, match=r"a\.txt, line 2: not UTF-8"):
        read_dota(tmp_path / "a.txt")


@pytest.mark.parametrize("read", [*(read for read, _ in FORMATS.values()), read_xml, read_json])
def test_large_input_gets_a_short_refusal(write, read):
    path = write("x" * 1_000_000 + " 1 2 3 4 5 6 7 ship 0")
    with pytest.raises(ValueError, match=r"метки\.txt") as refusal:
        read(path)
    assert len(str(refusal.value)) < len(str(path)) + 300
    os.truncate(path, 4 * LABEL_LIMIT)
    with pytest.raises(ValueError, match=r"has 64\.0 MiB, and the limit for such a file is 16 MiB"):
        read(path)


def tags(prefix="", **values):
    return "".join(f"<{prefix}{tag}>{value}</{prefix}{tag}>" for tag, value in values.items())


TURNED = {"cx": 48, "cy": " 32.0 ", "w": 40, "h": "1.2e1"}
XML = {
    "ship": tags(HRSC_Image=tags(HRSC_Objects=tags(HRSC_Object=tags("mbox_", **TURNED, ang=0.5) + tags(difficult=1)))),
    "船 1": tags(annotation=tags(object=tags(name="船 1", difficult=1, robndbox=tags(**TURNED, angle=0.5)))),
}


@pytest.mark.parametrize("start", ["", '\ufeff<?xml version="1.0" encoding="utf-8"?>\r\n'])
@pytest.mark.parametrize("name", XML)
def test_xml(write, name, start):
    labels = read_xml(write(start + XML[name]))
    np.testing.assert_allclose(labels.corners, [[[33.32, 17.15], [68.43, 36.32], [62.68, 46.85], [27.57, 27.68]]], 1e-3)
    assert (labels.names, labels.difficult.tolist()) == ((name,), [True])


def test_rolabelimg_upright_box_and_background(write):
    box = tags(type="bndbox", name="car", bndbox=tags(xmin=10, ymin=20, xmax=50, ymax=40))
    assert read_xml(write(tags(annotation=tags(object=box)))).corners.flatten().tolist() == FIRST
    assert read_xml(write("<annotation/>")).corners.shape == (0, 4, 2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (tags(annotation=tags(objects=tags(object=tags(points="")))), "FAIR1M's XML"),
        (tags(annotation=tags(object=tags(robndbox=tags(x_left_top=1)))), "DIOR-R's XML"),
        (tags(kml=""), "XML with the root <kml>"),
        (XML["ship"].replace("0.5", "28.6"), "object 1: the angle must be in radians"),
        (XML["ship"].replace(">40<", "><"), "object 1: <mbox_w> is missing"),
        (XML["ship"][:-9], "not well-formed"),
    ],
)
def test_other_xml_is_refused_by_name(write, text, message):
    with pytest.raises(ValueError, match=message):
        read_xml(write(text))


TURNED_CORNERS = [[33.32, 17.15], [68.43, 36.32], [62.68, 46.85], [27.57, 27.68]]


def assert_rectangle(corners, expected):
    """From any corner, in either direction."""
    np.testing.assert_allclose(
        sorted(corners.round(2).tolist()), sorted(np.reshape(expected, (4, 2)).tolist()), atol=0.02
    )


def test_rsdd_sars_angle_is_that_of_h_and_rolabelimgs_that_of_w(write):
    def read(angle, **top):
        box = tags(name="ship", robndbox=tags(cx=48, cy=32, h=40, w=12, angle=angle))
        return read_xml(write(tags(annotation=tags(**top, object=box)))).corners[0]

    assert_rectangle(read(0.5, polarization="HH", resolution=3), TURNED_CORNERS)
    assert_rectangle(read(0.5 + np.pi / 2), TURNED_CORNERS)


def test_a_yolo_outline_becomes_its_smallest_rectangle_in_pixels(write):
    outline = np.array([*TURNED_CORNERS[:2], [55, 36], *TURNED_CORNERS[2:], TURNED_CORNERS[0]]) / [100, 50]
    labels = FORMATS["yolo"][0](write(f"0 {' '.join(map(str, outline.flat))}\n0 0 0 .1 .1 .2 .2\n0 0 0 0 0 0 0"))
    assert_rectangle(labels.corners[0], TURNED_CORNERS)
    assert labels.zero_area.tolist() == [False, True, True]


def shapes(*items):
    return json.dumps(
        {"shapes": [{"label": "船", "shape_type": "rotation", "points": TURNED_CORNERS} | i for i in items]}
    )


@pytest.mark.parametrize("start", ["", "\ufeff"])
def test_x_anylabeling(write, start):
    polygon = {"shape_type": "polygon", "points": [*TURNED_CORNERS, [35, 25]]}
    rectangle = {"shape_type": "rectangle", "points": [[10, 20], [50, 40]], "label": "car", "difficult": True}
    labels = read_json(write(start + shapes({}, polygon, rectangle)))
    for corners, expected in zip(labels.corners, [TURNED_CORNERS, TURNED_CORNERS, FIRST], strict=True):
        assert_rectangle(corners, expected)
    assert (labels.names, labels.difficult.tolist()) == (("船", "船", "car"), [False, False, True])
    assert not len(read_json(write(shapes())))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"images": [], "annotations": [], "categories": []}', "COCO's JSON"),
        ('[{"annotations": [], "data": {}}]', "Label Studio's JSON"),
        ("[1]", "an unknown kind of JSON"),
        (shapes({})[:-2], "not well-formed JSON"),
        (shapes({}, {"shape_type": "circle", "points": [[0, 0], [1, 1]]}), "object 2: .* got a circle"),
        (shapes({"points": [[0, float("nan")]] * 4}), "object 1: numbers must be finite"),
        (shapes({"label": ""}), "object 1: its label is empty"),
        ('{"shapes": [{"shape_type": "rotation"}]}', "object 1: 'points' is missing"),
    ],
)
def test_other_json_is_refused_by_name(write, text, message):
    with pytest.raises(ValueError, match=message):
        read_json(write(text))
