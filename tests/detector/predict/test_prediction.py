import json
import os
import shutil
import sys
import tracemalloc

import numpy as np
import pytest
import rasterio
import torch
from bwpdet.config import Config
from bwpdet.data.dataset import Dataset
from bwpdet.evaluate.plots import legend
from bwpdet.imagery import read
from bwpdet.imagery.raster import Raster
from bwpdet.imagery.read import read_image, write_image
from bwpdet.predict import batch, draw
from bwpdet.predict.predictor import Predictor
from bwpdet.predict.task1 import read_task1
from bwpdet.types import Objects
from rasterio.transform import Affine
from tiny_runs import evaluate, picture, predict, stored

BOAT = Objects(torch.tensor([[48.0, 32, 40, 12, 0]]), torch.tensor([0.75]), torch.tensor([0]))
MERCATOR = {"crs": "EPSG:3857", "transform": Affine(2, 0, 1e6, 0, -2, 6e6)}


@pytest.fixture
def run(tmp_path):
    """Predicts on `images/`, which begins with a.png and z.png."""
    torch.save(stored(1, size=64, tile=64), tmp_path / "model.pt")
    for name in "az":
        write_image(tmp_path / f"images/{name}.png", picture(name))

    def run(*options, out="out"):
        paths = ["--checkpoint", f"{tmp_path}/model.pt", "--images", f"{tmp_path}/images", "--out", f"{tmp_path}/{out}"]
        predict([*paths, *options])
        return read_task1(tmp_path / out)["ship"]

    return run


def written(tmp_path):
    return sorted(set(read_task1(tmp_path / "out")["ship"].images))


def score(tmp_path, stems):
    (tmp_path / "labels").mkdir(exist_ok=True)
    for stem in stems:
        (tmp_path / "labels" / f"{stem}.txt").write_text("0 0 9 0 9 9 0 9 ship 0")
    evaluate(["--detections", f"{tmp_path}/out", "--labels", f"{tmp_path}/labels"])


def test_a_damaged_image_costs_no_other_and_is_not_scored_as_empty(tmp_path, run):
    (tmp_path / "images/broken.PNG").write_text("?")
    with pytest.raises(SystemExit, match=r"1 of 3 images failed, .*\n.*broken\.PNG"):
        run()
    assert written(tmp_path) == ["a", "z"]
    score(tmp_path, "az")
    with pytest.raises(SystemExit, match="1 labelled images were not predicted: broken"):
        score(tmp_path, ["broken"])
    (tmp_path / "images/broken.PNG").unlink()
    run()
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"Task1_ship.txt", "pictures"}
    with pytest.raises(SystemExit, match="will not be overwritten"):
        run()


@pytest.mark.parametrize("error", [MemoryError, RuntimeError, KeyboardInterrupt])
def test_what_is_done_is_kept(tmp_path, run, monkeypatch, error):
    def fail_on_m(path, rendering):
        if path.stem == "m":
            raise error
        return Raster(path, rendering)

    write_image(tmp_path / "images/m.png", picture("m"))
    monkeypatch.setattr(batch, "Raster", fail_on_m)
    with pytest.raises(SystemExit):
        run()
    done, left = (["a"], "m\nz\n") if error is KeyboardInterrupt else (["a", "z"], "m\n")
    assert (written(tmp_path), (tmp_path / "out/unfinished.txt").read_text()) == (done, left)


def test_the_same_command_goes_on_and_gives_the_same_files(tmp_path, run, raster, monkeypatch):
    def contents(out):
        return {path.relative_to(out): path.read_bytes() for path in out.rglob("*") if path.is_file()}

    def detect(detector, scene, call=Predictor.__call__):
        seen.append(scene.path.stem)
        if seen == ["a", "b", "c", "z"]:
            raise KeyboardInterrupt
        return call(detector, scene)

    seen = []
    for name in "bc":
        raster(picture(name), f"images/{name}.tif", **MERCATOR)
    monkeypatch.setattr(Predictor, "__call__", detect)
    with pytest.raises(SystemExit):
        run()
    (tmp_path / "out/Task1_ship.txt").unlink()  # as after a kill
    with pytest.raises(SystemExit, match="begun with another --merge"):
        run("--merge", "nms")
    raster(picture("changed"), "images/c.tif", **MERCATOR)
    run()
    assert seen[4:] == ["c", "z"]
    run(out="whole")
    assert contents(tmp_path / "out") == contents(tmp_path / "whole")


def test_a_full_disk_is_not_scored_and_is_resumed(tmp_path, run, full_disk):
    whole = run("--no-pictures", out="roomy")
    with full_disk(1200), pytest.raises(SystemExit, match="cannot be written"):
        run()
    assert (tmp_path / "out/unfinished.txt").read_text() == "a\nz\n"
    assert not list(tmp_path.rglob("*partial"))
    np.testing.assert_array_equal(run().corners, whole.corners)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_odd_names_reach_their_labels(tmp_path, run, capsys):
    stems = [os.fsdecode(b"caf\xe9"), "two\nlines", " 港口 1 ", "100%"]
    for stem in stems:
        write_image(tmp_path / f"images/part 2/{stem}.png", picture("a"))
    assert len(set(run().images)) == len(list(tmp_path.glob("out/pictures/*.jpg"))) == 6
    score(tmp_path, [*stems, "a", "z"])
    assert "have no detections" not in capsys.readouterr().out


def test_deep_and_infrared_copies_give_the_same_detections(tmp_path, run, raster):
    image = read_image(tmp_path / "images/a.png")
    raster(image.astype(np.uint16) * 8, "images/eleven.tif")
    raster(image / np.float32(255), "images/float.tif")
    raster(np.dstack([image, image[..., 0] // 9]), "images/alpha.tif", ["red", "green", "blue", "alpha"])
    found = run()
    expected = found.corners[np.equal(found.images, "a")]
    assert len(expected)
    for name in ("eleven", "float", "alpha"):
        np.testing.assert_array_equal(found.corners[np.equal(found.images, name)], expected)
    raster(image[..., ::-1] + np.int16(1000), "images/own.tif")
    chosen = run("--bands", "3", "2", "1", "--stretch", "1000", "1256", out="chosen")
    np.testing.assert_array_equal(chosen.corners[np.equal(chosen.images, "own")], expected)


def test_memory_follows_a_scenes_width_and_not_its_area(tmp_path):
    with rasterio.open(tmp_path / "a.tif", "w", None, 2000, 40_000, 3, dtype="uint8", tiled=True, sparse_ok=True):
        pass
    nothing = (torch.full((1, 4, 4, 1), -9.0), torch.zeros(1, 4, 4, 4))
    predictor = Predictor(lambda _: nothing, Config(size=256, tile=1024, scales=[1.0]), torch.device("cpu"))
    tracemalloc.start()
    try:
        predictor(Raster(tmp_path / "a.tif"))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2000 * 40_000 * 3 / 8


def test_a_large_scenes_picture_is_shrunk_with_its_boxes(monkeypatch):
    monkeypatch.setattr(draw, "_MAX_PIXELS", 200 * 200)
    monkeypatch.setattr(read, "_WHOLE_PIXELS", 0)
    boat = BOAT._replace(boxes=torch.tensor([[300.0, 200, 80, 40, 0]]))
    drawn = draw.draw_objects(np.zeros((400, 400, 3), np.uint8), boat, legend(["boat"]), 0.3)
    outline = np.argwhere(drawn[89:].max(axis=2) > 100) + np.array([89, 0])
    assert drawn.shape == (200, 200, 3)
    np.testing.assert_allclose([outline.min(axis=0), outline.max(axis=0)], [[90, 130], [110, 170]], atol=1)


def test_pictures_tell_classes_apart_in_any_script():
    names = ["渔船", "货船", "जहाज", "नावें"]
    pictures = [draw.draw_objects(np.zeros((64, 96, 3), np.uint8), BOAT, legend([name]), 0.3) for name in names]
    assert len({drawn.tobytes() for drawn in pictures}) == len(names)


def test_pictures_show_scores():
    boats = [BOAT._replace(scores=torch.tensor([score])) for score in (0.75, 0.751, 0.35)]
    first, same, other = (draw.draw_objects(np.zeros((64, 96, 3), np.uint8), b, legend(["b"]), 0.3) for b in boats)
    assert (first == same).all() and (first != other).any()


def test_every_class_has_its_own_text_and_colour():
    names = ["渔船", "鱼船", "货船", "YuChuan", "корабль", "سفينة", "जहाज", "\U000f0000", *"abcdefghijkl"]
    entries = legend(names)
    assert len({entry.text for entry in entries}) == len({entry.colour for entry in entries}) == len(names)
    assert [entries[index].text for index in (3, 4)] == ["YuChuan", "корабль"]
    assert entries[2].text in ("货船", "HuoChuan")


def test_only_georeferenced_images_get_geojson(tmp_path, run, raster, capsys):
    raster(picture("a"), "images/placed.tif", **MERCATOR)
    raster(picture("a"), "images/nowhere.tif", transform=MERCATOR["transform"])
    raster(picture("a"), "images/mars.tif", transform=MERCATOR["transform"], crs="IAU_2015:49910")
    count = run().images.count("placed")
    run("--score", "1", out="empty")
    for out, expected in (("out", count), ("empty", 0)):
        (path,) = tmp_path.glob(f"{out}/geojson/*")
        assert (path.name, len(json.loads(path.read_text())["features"])) == ("placed.geojson", expected)
    said = [line for line in capsys.readouterr().out.splitlines() if line.startswith("no GeoJSON")]
    assert "mars.tif cannot be converted to WGS 84" in said[0] and "nowhere.tif nor a .prj" in said[1]


def test_predictions_can_be_trained_on(tmp_path, run, raster):
    raster(picture("a"), "images/placed.tif", **MERCATOR)
    found = run()
    first = json.loads((tmp_path / "out/geojson/placed.geojson").read_text())["features"][0]["properties"]
    assert list(first) == ["class", "score", "image", "length", "width", "heading"]
    assert (first["class"], first["image"]) == ("ship", "placed")
    shutil.move(tmp_path / "out/geojson", tmp_path)
    (scene,) = Dataset(tmp_path).train().scenes
    expected = found.corners[np.equal(found.images, "placed")]
    np.testing.assert_allclose(np.sort(scene.labels.corners, axis=1), np.sort(expected, axis=1), atol=0.01)
