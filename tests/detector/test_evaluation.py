import json

import evaluate
import numpy as np
import pytest
import shapely
from bwpdet.labels import Labels
from bwpdet.metrics import precision_recall, summarize
from bwpdet.task1 import Detections, read_task1, write_task1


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


def test_script_writes_json_and_plot(tmp_path, command):
    evaluate.main([*command, "--plot", f"{tmp_path}/pr.png"])
    nothing = {"ap50": None, "ap75": None}
    classes = {"car": {"ap50": 1, "ap75": 0}, "$missed^$": {"ap50": 0, "ap75": 0}, "hard": nothing, "ghost": nothing}
    assert json.loads((tmp_path / "ap.json").read_text()) == {"classes": classes, "map50": 0.5, "map75": 0}
    assert (tmp_path / "pr.png").read_bytes().startswith(b"\x89PNG")


def test_unknown_image_is_an_error_unless_an_image_set_leaves_it_out(tmp_path, command):
    (tmp_path / "found/Task1_ghost.txt").write_text("b 0.9 0 0 10 0 10 10 0 10\n")
    with pytest.raises(SystemExit, match="without labels, such as 'b'"):
        evaluate.main(command)
    (tmp_path / "set.txt").write_text("a\n")
    evaluate.main([*command, "--image-set", f"{tmp_path}/set.txt"])
    assert json.loads((tmp_path / "ap.json").read_text())["map50"] == 0.5


def test_malformed_detection_is_named(tmp_path, command):
    (tmp_path / "found/Task1_car.txt").write_text("\na 0.9 0 0 10 10\n")
    with pytest.raises(SystemExit, match=r"Task1_car\.txt, line 2"):
        evaluate.main(command)
