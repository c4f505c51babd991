import json

import numpy as np
import pytest
import shapely
from bwpdet.evaluate.ap import precision_recall, summarize
from bwpdet.evaluate.plots import plot_precision_recall
from bwpdet.evaluate.polygons import overlapping_pairs
from bwpdet.predict.task1 import read_task1, write_task1
from bwpdet.types import Detections, Labels
from matplotlib.figure import Figure
from tiny_runs import evaluate


def square(x, side=10):
    return [x, 0, x + side, 0, x + side, side, x, side]


def detect(*rows):
    images, scores, corners = zip(*rows, strict=True)
    return Detections(list(images), np.array(scores), np.array(corners, float).reshape(-1, 4, 2))


def plain_ap(detections, labels, threshold, area):
    """The protocol, one detection at a time."""
    taken, outcomes = set(), []
    for index in np.argsort(-detections.scores):
        image, found = detections.images[index], shapely.Polygon(detections.corners[index])
        ious = [found.intersection(p).area / found.union(p).area for p in shapely.polygons(labels[image].corners)]
        best = int(np.argmax(ious))
        if ious[best] <= threshold:
            outcomes.append(False)
        elif not labels[image].difficult[best]:
            outcomes.append((image, best) not in taken)
            taken.add((image, best))
    precision = np.cumsum(outcomes) / np.arange(1, len(outcomes) + 1)
    positives = sum((~objects.difficult).sum() for objects in labels.values())
    if area:
        return sum(precision[i:].max() for i in np.flatnonzero(outcomes)) / positives
    recall = np.cumsum(outcomes) / positives
    return np.mean([precision[recall >= level].max(initial=0) for level in np.arange(0, 1.1, 0.1)])


@pytest.mark.parametrize("area", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_agrees_with_the_plain_protocol(seed, area):
    rng = np.random.default_rng(seed)
    labels, rows = {}, []
    for image in "abc":
        quads = np.reshape(square(0, 20), (4, 2)) + rng.uniform(0, 50, (10, 1, 2)) + rng.uniform(-3, 3, (10, 4, 2))
        labels[image] = Labels(quads, ("car",) * 10, rng.random(10) < 0.2)
        rows += [(image, rng.random(), quad + rng.normal(0, 2, 2)) for quad in rng.choice(quads, 20)]
    scores = summarize(precision_recall({"car": detect(*rows)}, labels), area=area)
    for key, threshold in (("map50", 0.5), ("map75", 0.75)):
        assert 0 < scores[key] == pytest.approx(plain_ap(detect(*rows), labels, threshold, area), abs=1e-12)
    ten = [plain_ap(detect(*rows), labels, threshold, area) for threshold in np.linspace(0.5, 0.95, 10)]
    assert scores["map50_95"] == pytest.approx(np.mean(ten), abs=1e-12)


@pytest.mark.parametrize("offset", [0, 40_000])
@pytest.mark.parametrize("grid", [None, 1])
def test_iou_of_any_quadrilaterals_is_shapelys(grid, offset):
    """Random corners are as often concave or crossed as convex. On a grid they share edges and corners too."""
    corners = np.random.default_rng(0).uniform(0, 5, (2, 3000, 4, 2))
    corners = (corners.round() if grid else corners) + offset
    polygons = shapely.polygons(corners)
    sides = shapely.linestrings(np.stack([corners, np.roll(corners, 1, axis=2)], axis=3))
    crossed = shapely.crosses(sides[..., :2], sides[..., 2:]).any(axis=2)
    polygons = np.where(crossed, shapely.convex_hull(polygons), shapely.make_valid(polygons))
    shared = shapely.area(shapely.intersection(*polygons))
    expected = shared / np.maximum(shapely.area(polygons).sum(axis=0) - shared, 1e-9)
    i, j, iou = overlapping_pairs(corners[0], np.arange(3000), corners[1], np.arange(3000), 0)
    assert (i == j).all()
    np.testing.assert_allclose(np.bincount(i, iou, 3000), expected, atol=1e-8)


@pytest.mark.parametrize(
    ("truth", "found", "expected"),
    [
        ([square(0)], [[0, 0, 5, 0, 5, 10, 0, 10]], 0),
        ([square(20 * i) for i in range(10)], [square(20 * i) for i in range(3)], 3 / 11),
        ([[0, 0, 10, 10, 10, 0, 0, 10]], [square(0)], 1),
        ([square(0), square(5, 0)], [square(0), square(5, 0)], 6 / 11),
        ([[0, 0, 10, 0, 10, 10, 6, 4]], [square(0)], 0),
    ],
    ids=["IoU of exactly 0.5", "recall of exactly 0.3", "crossed corners", "zero area", "not its rectangle"],
)
def test_edge_cases(truth, found, expected):
    labels = {"a": Labels.from_rows([(corners, "car", False) for corners in truth])}
    detections = {"car": detect(*(("a", 0.9, corners) for corners in found))}
    assert summarize(precision_recall(detections, labels))["map50"] == pytest.approx(expected)


def test_names_stay_text_in_task1_files(tmp_path):
    names = ["../up", "tennis court", "船", "50%2F", "a.b"]
    write_task1(tmp_path, dict.fromkeys(names, detect(("my 图 1", 0.5, square(0)))))
    read = read_task1(tmp_path)
    assert sorted(read) == sorted(names)
    assert read["船"].images == ["my 图 1"]
    assert read["船"].corners.flatten().tolist() == square(0)


@pytest.fixture
def command(tmp_path):
    for folder in ("found", "truth"):
        (tmp_path / folder).mkdir()
    box = "0 0 10 0 10 10 0 10"
    (tmp_path / "truth/a.txt").write_text(f"{box} car 0\n{box} $missed^$ 0\n{box} hard 1\n")
    (tmp_path / "found/Task1_car.txt").write_text("a 0.9 0 0 10 0 10 7 0 7\n")
    (tmp_path / "found/Task1_ghost.txt").write_text(f"a 0.9 {box}\n")
    return ["--detections", f"{tmp_path}/found", "--labels", f"{tmp_path}/truth", "--json", f"{tmp_path}/ap.json"]


def test_script_writes_json_and_plot(tmp_path, command, capsys):
    evaluate([*command, "--plot", f"{tmp_path}/pr.png"])
    nothing, zero = (dict.fromkeys(("ap50", "ap75", "ap50_95"), value) for value in (None, 0))
    classes = {"car": {"ap50": 1, "ap75": 0, "ap50_95": 0.4}, "$missed^$": zero, "hard": nothing, "ghost": nothing}
    expected = {"classes": classes, "map50": 0.5, "map75": 0, "map50_95": 0.2}
    assert json.loads((tmp_path / "ap.json").read_text()) == expected
    report = capsys.readouterr().out
    assert "1 detections are of classes without labels, and are not scored: ghost" in report
    assert "2 labelled classes have no Task 1 file, and score 0: $missed^$, hard" in report
    assert (tmp_path / "pr.png").read_bytes().startswith(b"\x89PNG")


def test_unknown_image_is_an_error_unless_an_image_set_leaves_it_out(tmp_path, command, capsys):
    (tmp_path / "found/Task1_ghost.txt").write_text("b 0.9 0 0 10 0 10 10 0 10\n")
    with pytest.raises(SystemExit, match="without labels, such as 'b'"):
        evaluate(command)
    (tmp_path / "set.txt").write_text("a\n")
    evaluate([*command, "--image-set", f"{tmp_path}/set.txt"])
    assert json.loads((tmp_path / "ap.json").read_text())["map50"] == 0.5
    assert "1 detections are in 1 images outside the image set, left out: b" in capsys.readouterr().out


def test_malformed_detection_is_named(tmp_path, command):
    (tmp_path / "found/Task1_car.txt").write_text("\na 0.9 0 0 10 10\n")
    with pytest.raises(SystemExit, match=r"Task1_car\.txt, line 2"):
        evaluate(command)


BOX, OTHER = "0 0 10 0 10 10 0 10", "20 0 30 0 30 10 20 10"


def map50(root, *options):
    evaluate(["--detections", f"{root}/found", "--labels", str(root), "--json", f"{root}/ap.json", *options])
    return json.loads((root / "ap.json").read_text())["map50"]


@pytest.mark.parametrize(
    ("folder", "options", "expected"),
    [
        ("labelTxt", [], 1),
        ("labelTxt-v1.0", [], 1),
        ("labelTxt-v1.5", [], 6 / 11),
        ("labelTxt-v2.0/DOTA-v2.0_val", [], 6 / 11),
        ("labelTxt", ["--dota-version", "1.5"], 6 / 11),
    ],
)
def test_each_dota_version_has_its_own_protocol(tree, folder, options, expected):
    root = tree({f"{folder}/P1.txt": f"{BOX} ship 0\n{OTHER} ship 1", "found/Task1_ship.txt": f"P1 0.9 {BOX}"})
    assert map50(root, *options) == pytest.approx(expected)


@pytest.mark.parametrize("image", ["a", "part1/a", "a.png"])
@pytest.mark.parametrize("kind", ["fishing boat", "fishing-boat", "Fishing_Boat"])
def test_other_spellings_of_a_name_score_the_same(tree, kind, image):
    files = {"labelTxt/a.txt": f"{BOX} fishing boat 0", "labelTxt/b.txt": f"{BOX} fishing boat 0", "set": "a\n"}
    root = tree(files | {f"found/Task1_{kind}.txt": f"{image} 0.9 {BOX}"})
    assert (map50(root), map50(root, "--image-set", f"{root}/set")) == pytest.approx((6 / 11, 1))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"found/Task1_ship.txt": f"a__0.5__20___10 0.9 {BOX}"}, "unmerged tiles"),
        ({"found/Task1_ship.txt": f"z 0.9 {BOX}"}, "such as 'z'. The labelled images are a"),
        ({"found/Task1_0.txt": f"a 0.9 {BOX}"}, r"no detected class \(0\) is a labelled one \(ship\)"),
        ({"found/Task1_ship.txt": "", "found/unfinished.txt": "a"}, "1 labelled images were not predicted: a"),
    ],
)
@pytest.mark.parametrize("image_set", [False, True])
def test_no_score_is_given_for_what_does_not_line_up(tree, files, message, image_set):
    root = tree(files | {"labelTxt/a.txt": f"{BOX} ship 0", "set": "a"})
    with pytest.raises(SystemExit, match=message):
        map50(root, *["--image-set", f"{root}/set"] * image_set)


def test_classes_in_any_script_are_plotted_without_a_missing_glyph(tree, recwarn):
    root = tree({"labelTxt/a.txt": f"{BOX} 渔船 0\n{OTHER} 货船 0\n{BOX} जहाज 0", "found/Task1_渔船.txt": f"a 1 {BOX}"})
    assert map50(root, "--plot", f"{root}/pr.png") == pytest.approx(1 / 3)
    assert not [warning for warning in recwarn if "Glyph" in str(warning.message)]


def test_the_plot_gives_ap_and_the_threshold_of_the_best_f1(tmp_path, monkeypatch):
    """The hit at 0.3 would give the best F1, but no threshold parts it from the misses that tie with it."""
    labels = {"a": Labels.from_rows([(square(20 * place), "car", False) for place in range(3)])}
    rows = [(0.9, 0), (0.6257, 20), (0.3, 40), (0.3, 100), (0.3, 120)]
    curves = precision_recall({"car": detect(*(("a", score, square(x)) for score, x in rows))}, labels)
    figures = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, path: figures.append(figure))
    plot_precision_recall(tmp_path / "pr.png", curves)
    assert figures[0].axes[0].get_legend().get_texts()[0].get_text() == "car: AP 1.000, best F1 from a score of 0.625"
