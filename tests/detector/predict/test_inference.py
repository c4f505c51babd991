import bwpdet
import cv2
import numpy as np
import PIL.Image
import pytest
import torch
from bwpdet.config import Config
from bwpdet.imagery import read
from bwpdet.imagery.raster import Raster
from bwpdet.imagery.read import read_image, write_image
from bwpdet.predict.predictor import Predictor
from bwpdet.train.samples import tile_starts
from tiny_runs import picture, stored

import rotloss


def blob_finder(images):
    """Stands in for the network: a box around each white blob, as far as the tile shows it."""
    side = images.shape[1] // 4
    logits, codes = torch.full((len(images), side, side, 1), -9.0), torch.zeros(len(images), side, side, 4)
    for index, image in enumerate(images.numpy()):
        stats = cv2.connectedComponentsWithStats((image[..., 0] > 127).astype(np.uint8))[2][1:]
        sides = torch.tensor(stats[:, 2:4]) / 4
        centres = torch.tensor(stats[:, :2]) / 4 + sides / 2
        x, y = centres.long().T
        logits[index, y, x] = 3.0
        codes[index, y, x] = torch.cat([centres % 1, (sides / 2).log()], dim=1)
    return logits, codes


def assert_finds_each_once(corners, side, shape, **options):
    image = np.zeros((*shape, 3), np.uint8)
    for x, y in corners:
        image[y : y + side, x : x + side] = 255
    found = Predictor(blob_finder, Config(**options), torch.device("cpu"))(image)
    truth = torch.tensor([[x + side / 2, y + side / 2, side, side, 0] for x, y in corners])
    assert len(found.boxes) == len(truth)
    assert rotloss.box_iou(truth, found.boxes).amax(dim=1).min() > 0.8


def test_tiles_are_those_of_the_paper():
    assert [tile_starts(extent, 1024, 0.25) for extent in (900, 1792, 2500)] == [[0], [0, 768], [0, 768, 1476]]


@pytest.mark.parametrize("score", [0.02, 0.7])
@pytest.mark.parametrize(("merge", "x"), [({}, 34), ({"merge": "nms"}, 32)])
def test_the_cells_around_a_peak_are_fused_with_it_by_default(real_device, merge, x, score):
    scores, codes = torch.zeros(1, 16, 16, 1), torch.zeros(1, 16, 16, 4)
    scores[0, 8, 8:11, 0] = torch.tensor([0.8, 0.4, 0.2])
    codes[..., 2:] = np.log(4)
    codes[0, 8, 10, 0] = -0.5
    outputs = scores.logit().to(real_device), codes.to(real_device)
    predict = Predictor(lambda _: outputs, Config(size=64, scales=[1.0]), torch.device(real_device), score, **merge)
    found = predict(np.zeros((64, 64, 3), np.uint8))
    torch.testing.assert_close(found.boxes, torch.tensor([[x, 32, 32, 32, 0.0]]))
    torch.testing.assert_close(found.scores, torch.tensor([0.8]))


@pytest.mark.parametrize("views", [2, 4, 8])
def test_views_agree_on_horizontal_boxes(views):
    image = np.zeros((100, 200, 3), np.uint8)
    image[20:32, 100:124] = 255
    found = Predictor(blob_finder, Config(size=128, scales=[1.0], angle="none"), torch.device("cpu"), views=views)(
        image
    )
    torch.testing.assert_close(found.boxes, torch.tensor([[112, 26, 24, 12, 0.0]]))
    torch.testing.assert_close(found.scores, torch.tensor([3.0]).sigmoid())


@pytest.mark.parametrize("shift", range(0, 34, 2))
def test_seams_neither_lose_nor_double(shift):
    corners = [(x, y) for x in range(shift, 380, 34) for y in range(shift, 280, 34)]
    assert_finds_each_once(corners, 24, (310, 410), size=128, scales=[1.0])


def test_scales_are_merged_in_scene_pixels():
    corners = [(x, y) for x in range(8, 850, 76) for y in range(4, 550, 76)]
    assert_finds_each_once(corners, 48, (600, 900), size=128, tile=256, scales=[0.5, 1.0])


def test_dense_tile_is_not_cut_short():
    corners = [(x, y) for x in range(0, 448, 8) for y in range(0, 448, 8)]
    assert_finds_each_once(corners, 4, (448, 448), size=448, scales=[1.0])


def test_image_smaller_than_a_tile():
    assert_finds_each_once([(1, 1)], 4, (7, 9), size=64, scales=[1.0])


@pytest.mark.parametrize(("angle", "kept"), [("vector", 1), ("none", 2)])
def test_horizontal_neighbours_may_overlap_more(angle, kept):
    logits, codes = torch.full((1, 16, 16, 1), -9.0), torch.zeros(1, 16, 16, 4)
    logits[0, 8, [6, 9]] = 3.0
    codes[..., 2:] = np.log(3.5)  # squares of 7 cells, 3 apart: IoU 0.4
    predict = Predictor(lambda _: (logits, codes), Config(size=64, scales=[1.0], angle=angle), torch.device("cpu"))
    assert len(predict(np.zeros((64, 64, 3), np.uint8)).boxes) == kept


def test_a_scene_read_by_windows_gives_the_same_objects(raster, monkeypatch):
    image = np.zeros((700, 2300, 1), np.uint16)
    for x, y in np.ndindex(22, 7):
        image[100 * y + x : 100 * y + x + 48, 100 * x + y : 100 * x + y + 48] = 2000
    predict = Predictor(blob_finder, Config(size=128, tile=208, scales=[0.5, 1.0]), torch.device("cpu"))
    path = raster(image, tiled=True)
    whole = predict(read_image(path))
    monkeypatch.setattr(read, "_WHOLE_PIXELS", 0)
    assert len(whole.boxes) == 22 * 7
    torch.testing.assert_close(predict(Raster(path)), whole)


def test_flat_tiles_are_run_once_and_still_report():
    seen = []

    def network(images):
        seen.extend(images[:, 0, 0, 0].tolist())
        return blob_finder(images)

    image = np.zeros((2048, 4096, 3), np.uint8)
    image[:256, 512:] = 255
    found = Predictor(network, Config(size=256, scales=[1.0], overlap=0), torch.device("cpu"))(image)
    assert (seen, len(found.boxes)) == ([0, 255], 14)


def test_a_loaded_detector_takes_a_path_or_an_array(tmp_path):
    torch.save(stored(1, size=64, tile=64), tmp_path / "last.pt")
    write_image(path := tmp_path / "a.png", image := picture("a"))
    detector = bwpdet.load(str(tmp_path), score=0.3)
    expected = detector(path)
    assert detector.classes == ["ship"] and len(expected.boxes) > 3 and expected.scores.min() >= 0.3
    deep = np.dstack([image, image]).astype(np.uint16) * 8
    for same in (
        str(path),
        bwpdet.read_image(path),
        PIL.Image.fromarray(image),
        torch.tensor(image),
        deep,
        image / 255,
    ):
        torch.testing.assert_close(detector(same), expected)
    torch.testing.assert_close(detector(image[..., 0]), detector(image[..., [0, 0, 0]]))
    torch.testing.assert_close(bwpdet.load(tmp_path, score=0.3, bands=[3, 2, 1])(deep[..., ::-1][..., :3]), expected)
    for wrong in (image.transpose(2, 0, 1), image[None], image[:0], None):
        with pytest.raises(ValueError, match=r"must have shape \(height, width\)"):
            detector(wrong)
