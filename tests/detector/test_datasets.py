import cv2
import numpy as np
import pytest
from bwpdet.datasets import hold_out, read_dataset, read_ground_truth, read_split
from bwpdet.images import read_image, write_image, zoom_image

DOTA = "2 2 10 2 10 6 2 6 ship 0\n"
YOLO = "1 0.1 0.2 0.5 0.2 0.5 0.6 0.1 0.6\n"
UCAS = "2 2 10 2 10 6 2 6 0 2 2 8 4\n"
CORNERS = [[[2, 2], [10, 2], [10, 6], [2, 6]]]


@pytest.fixture
def tree(tmp_path):
    """Builds a dataset from {path: text}; None stands for a 20 x 10 image."""

    def build(files):
        root = tmp_path / "数据 set"
        for name, text in files.items():
            path = root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if text is None:
                write_image(path, np.zeros((10, 20, 3), np.uint8))
            else:
                path.write_text(text, encoding="utf-8")
        return root

    return build


def contents(split):
    for scene in split.scenes:
        if len(scene.labels):
            np.testing.assert_allclose(scene.labels.corners, CORNERS)
    return {scene.name: scene.labels.names for scene in split.scenes}


def test_dota_as_downloaded(tree):
    root = tree(
        {
            "train/images/part1/P1.PNG": None,
            "train/images/._P1.PNG": "resource fork",
            "train/labelTxt-v1.0/labelTxt/P1.TXT": DOTA,
            "train/labelTxt-v1.0/Train_Task2_gt/P1.txt": DOTA * 2,
            "val/images/P2.jpg": None,
            "val/labelTxt/P2.txt": "",
        }
    )
    train, val = read_dataset(root)
    assert (contents(train), contents(val)) == ({"P1": ("ship",)}, {"P2": ()})
    for folder in ("train", "train/labelTxt-v1.0", "train/labelTxt-v1.0/labelTxt"):
        assert read_ground_truth(root / folder)["P1"].names == ("ship",)


def test_what_is_left_out_is_reported(tree):
    files = {"images/a.png": None, "labelTxt/a.txt": DOTA + "1 1 1 1 1 5 1 5 ship\n"}
    report = read_split(tree(files | {"images/b.png": None, "labelTxt/c.txt": DOTA})).describe()
    assert "1 zero-area boxes, not trained on: a.png" in report
    assert "1 label files with a missing image, left out: c.txt" in report
    assert "1 images with a missing label file, left out: b.png" in report


def test_ucas_aod(tree):
    files = {"CAR/P1.png": None, "CAR/P1.txt": UCAS, "飞机/P1.png": None, "飞机/P1.txt": UCAS, "Neg/P1.png": None}
    train, val = read_dataset(tree(files))
    assert contents(train) == {"CAR/P1": ("CAR",), "飞机/P1": ("飞机",), "Neg/P1": ()}
    assert val is None


def test_nwpu(tree):
    files = {"positive image set/1.jpg": None, "negative image set/1.jpg": None, "ground truth/1.txt": "(2,2),(10,6),9"}
    root = tree(files)
    assert contents(read_dataset(root)[0]) == {"1": ("bridge",), "negative image set/1": ()}
    assert read_ground_truth(root)["1"].names == ("bridge",)


@pytest.mark.parametrize(
    ("description", "pattern", "folder"),
    [
        ("train: ../train/images\nval: ../val/images\nnames: [a, no]", "{split}/{kind}", "val"),
        (
            "path: elsewhere\ntrain: images/train\nval: [images/val]\nnames: {0: a, 1: no}",
            "{kind}/{split}",
            "images/val",
        ),
        ("train: train.txt\nval: images/val\nnames: [a, no]", "{kind}/{split}", "images/val"),
    ],
    ids=["roboflow", "ultralytics", "list"],
)
def test_yolo(tree, description, pattern, folder):
    files = {"data.yaml": description, "train.txt": "./images/train/a.b.jpg\n./images/train/empty.jpg\n"}
    for split in ("train", "val"):
        images, labels = (pattern.format(split=split, kind=kind) for kind in ("images", "labels"))
        files |= {f"{images}/a.b.jpg": None, f"{labels}/a.b.txt": YOLO, f"{images}/empty.jpg": None}
    root = tree(files)
    for split in read_dataset(root):
        assert contents(split) == {"a.b": ("no",), "empty": ()}
    assert read_ground_truth(root / folder)["a.b"].names == ("no",)


def test_yolo_export_with_one_split(tree, capsys):
    description = "train: train/images\ntest: test/images\nnames: [a, b]"
    train, val = read_dataset(tree({"data.yaml": description, "test/images/a.jpg": None, "test/labels/a.txt": YOLO}))
    assert (contents(train), val) == ({"a": ("b",)}, None)
    assert "no training split" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.png": None}, "holds no labelled images"),
        ({"images/a.png": None, "labels/a.txt": YOLO}, "data.yaml"),
        ({"images/a.png": None, "images/a.jpg": None, "labelTxt/a.txt": DOTA}, "would both be called 'a'"),
    ],
)
def test_unusable_layouts(tree, files, message):
    with pytest.raises(ValueError, match=message):
        read_dataset(tree(files))


def test_hold_out_is_a_seeded_partition():
    train, val = hold_out(range(50), 0.2, 0)
    assert len(val) == 10
    assert sorted(train + val) == list(range(50))
    assert val == hold_out(range(50), 0.2, 0)[1] != hold_out(range(50), 0.2, 1)[1]


def test_grey_alpha_and_16_bit_images(tmp_path):
    grey = np.arange(200, dtype=np.uint8).reshape(10, 20)
    for pixels in (grey, np.dstack([grey] * 3 + [np.full_like(grey, 255)]), grey.astype(np.uint16) * 257):
        cv2.imwrite(str(tmp_path / "a.png"), pixels)
        np.testing.assert_array_equal(read_image(tmp_path / "a.png"), np.dstack([grey] * 3))


def test_images_are_rgb(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), np.array([[[1, 2, 3]]], np.uint8))
    assert read_image(tmp_path / "a.png").tolist() == [[[3, 2, 1]]]


@pytest.mark.parametrize("data", [b"", b"not an image"])
def test_damaged_image_is_named(tmp_path, data):
    (tmp_path / "a.png").write_bytes(data)
    with pytest.raises(ValueError, match=r"a\.png is"):
        read_image(tmp_path / "a.png")


def test_a_single_pixel_can_be_shrunk():
    assert zoom_image(np.zeros((1, 1, 3), np.uint8), 0.3).shape == (1, 1, 3)
