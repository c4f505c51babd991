import hashlib
import json
import shutil
from dataclasses import replace
from pathlib import Path

import bwpdet
import numpy as np
import pytest
import rasterio
import torch
from bwpdet.config import Config
from bwpdet.imagery.read import write_image
from bwpdet.predict.task1 import read_task1
from bwpdet.train.checkpoint import Checkpoint
from bwpdet.train.run import resume_run
from tiny_runs import noise, notices_the_centre, predict, stored, train

# The count, and the best rows, that the release with format 1 wrote in the test below.
RELEASED_COUNT = 49
RELEASED = [
    [0.862624, 82.72, 95.19, 93.34, 82.37, 107.41, 94.04, 96.79, 106.85],
    [0.848061, -18.13, -7.08, -8.51, -26.65, 55.36, 4.76, 45.75, 24.32],
    [0.845631, 85.11, 136.98, 94.57, 125.70, 107.20, 136.30, 97.74, 147.58],
    [0.842266, 33.47, -8.00, 44.75, -18.66, 65.39, 3.17, 54.11, 13.84],
    [0.841377, 181.56, 138.22, 189.63, 126.82, 202.66, 136.05, 194.59, 147.45],
    [0.825784, -14.44, -3.36, -9.65, -13.21, 20.78, 1.60, 15.99, 11.45],
]
SHIP = "2 2 10 4 9 8 1 6 ship 0\n"


def test_format_1_gives_the_detections_that_it_gave(tmp_path):
    contents = stored(1, size=64, tile=104, scales=[0.5, 1.0])
    torch.save(contents, tmp_path / "old.pt")
    write_image(
        tmp_path / "a.png",
        (128 + 127 * noise("image", (18, 25, 3))[..., ::-1]).astype(np.uint8).repeat(8, 0).repeat(8, 1),
    )
    predict([f"--checkpoint={tmp_path}/old.pt", f"--images={tmp_path}/a.png", f"--out={tmp_path}/out", "--merge=nms"])
    found, expected = read_task1(tmp_path / "out")["ship"], np.array(RELEASED)
    assert len(found.scores) == RELEASED_COUNT
    np.testing.assert_allclose(found.scores[: len(expected)], expected[:, 0], atol=1e-4)
    np.testing.assert_allclose(found.corners[: len(expected)].reshape(-1, 8), expected[:, 1:], atol=0.05)
    config = Checkpoint.load(tmp_path / "old.pt").config
    assert vars(config).items() >= (contents["config"] | {"box_loss_options": {"center_weight": 0}}).items()
    assert not notices_the_centre(config)  # it resumes with the concentric JIoU that it began with


def released_run(folder, data, val, order=()):
    """`order` names the training and then the validation images, each labelled `SHIP`, as the run knew them."""
    folder.mkdir()
    corners = np.array(SHIP.split()[:8], float).tobytes()
    digest = hashlib.sha256(b"".join(f"('{name}', ('ship',))".encode() + corners for name in order)).hexdigest()
    contents = stored(1, data=str(data), size=64, tile=64, epochs=1, batch_size=2)
    torch.save(contents | {"data_digest": digest}, folder / "last.pt")
    (folder / "val.txt").write_text("".join(f"{name}\n" for name in val))
    return folder


def names(folder):
    with resume_run(folder) as run:
        return [[scene.image.stem for scene in scenes] for scenes in (run.train, run.val)]


def test_format_1_resumes_with_its_own_split_and_becomes_format_3(tree, tmp_path):
    data = tree(
        {path: text for name in "abcd" for path, text in ((f"images/{name}.png", None), (f"labelTxt/{name}.txt", SHIP))}
    )
    folder = released_run(tmp_path / "run", data, "bd", "acbd")
    (data / "images/d.png").unlink()
    weights = Checkpoint.load(folder / "last.pt").model
    assert names(folder) == [["a", "c"], ["b"]]
    torch.testing.assert_close(Checkpoint.load(folder / "last.pt").model, weights, rtol=0, atol=0)
    train(["--resume", str(folder)])
    saved = torch.load(folder / "last.pt", weights_only=True)
    assert (saved["format_version"], saved["val_images"], saved["config"]["stretch"]) == (
        3,
        {"images/b.png": "b"},
        None,
    )
    assert json.loads((folder / "metrics.jsonl").read_text())["map50"] is not None


@pytest.mark.parametrize(
    ("description", "val"),
    [
        ("train: gone\nval: gone\ntest: images", "x/b"),
        ("train: images\nval: gone", "x/b"),
        ("train: D:/images/train\nval: D:/images/val", "x/b"),
        ("train: images\nval: images/x", "b"),
        ("train: images/y\nval: images/x\ntest: images", "b"),
        ("train: images\nval: gone\ntest: test/images", "x/b"),
        ("train: images\nvalidation: test/images", "x/b"),
    ],
)
def test_format_1_resumes_on_a_description_that_a_new_run_reads_otherwise(tree, tmp_path, description, val):
    files, label = {"data.yaml": f"{description}\nnames: [ship]"}, "0 .1 .2 .5 .4 .45 .8 .05 .6"
    files |= {"test/images/c.png": None, "test/labels/c.txt": label}
    for name in ("y/a", "x/b"):
        files |= {f"images/{name}.png": None, f"labels/{name}.txt": label}
    folder = released_run(tmp_path / "run", tree(files), [val], "ab")
    assert names(folder) == names(folder) == [["a"], ["b"]]


def test_format_1_that_validated_on_its_training_images_goes_on_so(tree, tmp_path):
    files = {"data.yaml": "train: images\nval: images\nnames: [ship]", "images/a.png": None}
    folder = released_run(tmp_path / "run", tree(files | {"labels/a.txt": "0 .1 .2 .5 .4 .45 .8 .05 .6"}), "a", "aa")
    assert names(folder) == [["a"], ["a"]]


def test_format_1_refuses_changed_labels(tree, tmp_path):
    data = tree({"labelTxt/a.txt": SHIP * 2, "labelTxt/b.txt": SHIP, "images/a.png": None, "images/b.png": None})
    with pytest.raises(ValueError, match="have changed"):
        names(released_run(tmp_path / "run", data, "b", "ab"))


def test_format_1_goes_on_with_the_high_byte_of_16_bit_images(tree, raster, tmp_path):
    data = tree({"labelTxt/a.txt": SHIP, "labelTxt/b.txt": SHIP, "images/b.png": None})
    raster(np.full((10, 20, 3), 2000, np.uint16), data / "images/a.tif")
    folder = released_run(tmp_path / "run", data, "b", "ab")
    assert names(folder) == [["a"], ["b"]]
    with resume_run(folder) as run:
        assert run.checkpoint.config.stretch == [0, 65536]


def blocks(name, level, swing):
    return (level + swing * noise(name, (3, 8, 8))).astype(np.uint16).repeat(8, 1).repeat(8, 2).transpose(1, 2, 0)


def test_format_2_gives_the_detections_that_it_gave_and_keeps_its_stretch_and_bands(tmp_path, raster):
    """The numbers are from the release with format 2. By itself, this image would be stretched four times as much."""
    torch.save(stored(2), tmp_path / "last.pt")
    with rasterio.open(path := raster(blocks("dark", 256, 250)), "r+") as file:
        file.descriptions = "blue", "green", "red"
    found = bwpdet.load(tmp_path, merge="nms", device="cpu")(path)
    assert len(found.scores) == 13
    np.testing.assert_allclose(found.scores[[0, 1, -1]], [0.695327, 0.631380, 0.227420], atol=1e-4)
    np.testing.assert_allclose(
        found.corners[1].flat, [52.9, 38.64, 57.28, 32.95, 65.12, 38.99, 60.73, 44.68], atol=0.02
    )


def test_format_2_resumes_as_its_release_did(tree, raster, tmp_path):
    data = tree({f"labelTxt/{name}.txt": "10 10 40 14 38 30 8 26 ship 0\n" for name in "abcde"})
    for name in "abcde":
        raster(blocks(name, 1024, 1000), data / f"images/{name}.tif")
    (folder := tmp_path / "run").mkdir()
    torch.save(stored(2, data=str(data)), folder / "last.pt")
    train(["--resume", folder, "--device", "cpu"])
    resumed = Checkpoint.load(folder)
    terms = [resumed.history[1][term] for term in ("focal", "box", "smooth_l1")]
    assert terms == pytest.approx([136.25015, 9.707544, 4.657995], rel=1e-4)
    np.testing.assert_allclose(resumed.model["box_head.output.bias"][:2], [-0.1945535, -0.0024520], atol=1e-6)
    assert resumed.config.box_loss_options == {"n": 90, "center_weight": 0}
    assert (list(resumed.rendering.usual), list(resumed.val_images.values())) == ([0, 2048], ["c"])
    assert resumed.image_digests.keys() == resumed.train_images.keys()


def test_format_3_has_these_keys(tmp_path):
    """A new one is a new format, which needs a migration and a frozen file like the others."""
    Checkpoint(Config(), ["ship"], {}).save(tmp_path / "last.pt")
    saved, former = torch.load(tmp_path / "last.pt", weights_only=True), stored(2)
    assert saved.keys() == former.keys() | {"image_digests", "band_descriptions"}
    assert saved["config"].keys() == former["config"].keys() | {"weights"}


def test_no_flipped_bit_in_the_archives_directory_loads_other_weights(tmp_path):
    Checkpoint(Config(), ["ship"], {"w": torch.arange(1000.0)}).save(path := tmp_path / "last.pt")
    good, refused = path.read_bytes(), 0
    name = good.rindex(b"archive/data/0")
    for bit in range(8 * (name - 46), 8 * (name + 14)):  # the tensor's whole entry
        path.write_bytes(good[: bit // 8] + bytes([good[bit // 8] ^ 1 << bit % 8]) + good[bit // 8 + 1 :])
        try:
            assert torch.equal(Checkpoint.load(path).model["w"], torch.arange(1000.0))
        except ValueError:
            refused += 1
    assert refused > 200


def test_overwritten_bytes_are_noticed_wherever_they_are(tmp_path):
    weights = {str(index): torch.randn(3000) for index in range(4)}
    Checkpoint(Config(), ["ship"], weights).save(good := tmp_path / "good.pt")
    for start in range(0, good.stat().st_size - 100, 1500):
        with shutil.copyfile(good, tmp_path / "bad.pt").open("r+b") as file:
            file.seek(start)
            file.write(b"\xff" * 4096)
        with pytest.raises(ValueError, match=r"bad\.pt is damaged"):
            Checkpoint.load(tmp_path / "bad.pt")


def test_failed_save_leaves_the_old_checkpoint(tmp_path):
    checkpoint = Checkpoint(Config(), ["ship"], {})
    checkpoint.save(tmp_path / "last.pt")
    with pytest.raises(TypeError, match="pickle"):
        replace(checkpoint, history=[{"unsavable": (n for n in ())}]).save(tmp_path / "last.pt")
    assert Checkpoint.load(tmp_path / "last.pt") == checkpoint
    assert [path.name for path in tmp_path.iterdir()] == ["last.pt"]


@pytest.mark.parametrize(
    ("contents", "message"),
    [({"format_version": 4}, "has format 4"), ({"weight": 1}, "not a BWP-Det"), (Path("code"), "not a BWP-Det")],
)
def test_other_files_are_refused(tmp_path, contents, message):
    torch.save(contents, tmp_path / "other.pt")
    with pytest.raises(ValueError, match=message):
        Checkpoint.load(tmp_path / "other.pt")
