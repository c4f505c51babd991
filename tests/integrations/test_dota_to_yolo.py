import cv2
import numpy as np
import pytest
import torch
from bwpdet.data.dataset import Dataset
from ultralytics.data import YOLODataset

import rotloss
from examples.integrations.dota_to_yolo import convert

LABELS = "10 5 60 10 58 30 8 25 ship 0\n70 20 104 20 104 45 70 45 007 1\n1 1 2 2 3 3 4 4 ship 0\n"


@pytest.fixture
def source(tmp_path):
    for part in ("train", "val"):
        for folder in ("images", "labelTxt"):
            (tmp_path / "dota" / part / folder).mkdir(parents=True)
        cv2.imwrite(str(tmp_path / "dota" / part / "images" / "a.1.png"), np.zeros((50, 100, 3), np.uint8))
        (tmp_path / "dota" / part / "labelTxt" / "a.1.txt").write_text(LABELS)
    return tmp_path / "dota"


def test_objects_keep_their_class_and_their_corners_outside_the_image(source, tmp_path):
    dataset = Dataset(convert(source, tmp_path / "yolo"))
    for split in (dataset.train(), dataset.val()):
        (scene,) = split.scenes
        assert scene.labels.names == ("ship", "007")
        expected = [[10, 5, 60, 10, 58, 30, 8, 25], [70, 20, 104, 20, 104, 45, 70, 45]]
        np.testing.assert_allclose(scene.labels.corners.reshape(-1, 8), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("box", "size"),
    [
        ([6, 32, 40, 12, 0.5], (50, 100)),
        ([-8, 20, 40, 12, 0.5], (50, 109)),
        ([104, 55, 40, 12, 0.5], (56, 105)),
        ([50, 25, 130, 12, 0.5], (73, 120)),
    ],
    ids=["over the edge", "centred before", "centred after", "larger than the image"],
)
def test_ultralytics_reads_an_edge_object_unbent_and_in_place(source, tmp_path, box, size):
    corners = rotloss.box_convert(torch.tensor(box), "rotloss", "corners").numpy()
    (source / "val/labelTxt/a.1.txt").write_text(" ".join(map(str, corners.flat)) + " ship 0\n")
    images = convert(source, tmp_path / "yolo").parent / "images/val"
    (read,) = YOLODataset(images, data={"names": {0: "007", 1: "ship"}}, task="obb", augment=False).labels
    assert read["shape"] == pytest.approx(size, abs=1)
    origin = np.argwhere(cv2.imread(read["im_file"])[..., 0] == 0)[0, ::-1]  # the black image within its margin
    np.testing.assert_allclose(read["segments"][0] * read["shape"][::-1] - origin, corners, atol=1e-3)


def test_deep_images_get_one_stretch_with_or_without_a_margin(source, tmp_path):
    (source / "train/labelTxt/edge.txt").write_text("-30 10 10 10 10 30 -30 30 ship 0\n")
    levels = {"train/images/a.1": 1600, "train/images/edge": 1600, "val/images/a.1": 400}  # the last is a dark chip
    for name, level in levels.items():
        cv2.imwrite(str(source / f"{name}.png"), np.full((50, 100, 3), level, np.uint16))
    images = convert(source, tmp_path / "yolo").parent / "images"
    read = [cv2.imread(str(images / f"{name.replace('images/', '')}.png"))[-1, -1, 0] for name in levels]
    assert read == [200, 200, 50]


def test_an_existing_folder_is_not_written_into(source):
    with pytest.raises(FileExistsError):
        convert(source, source)


def test_a_validation_split_is_needed(source, tmp_path):
    with pytest.raises(ValueError, match="train/ and a val/"):
        convert(source / "train", tmp_path / "yolo")
