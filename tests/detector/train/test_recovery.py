"""Whatever stops a run, a command goes on from there."""

import os
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
from bwpdet.config import make_config
from bwpdet.data.synthetic import write_scenes
from bwpdet.imagery.raster import Raster
from bwpdet.imagery.read import read_image
from bwpdet.train import loop
from bwpdet.train.checkpoint import Checkpoint
from bwpdet.train.run import CACHE, resume_run, start_run
from tiny_runs import ENVIRONMENT, SMALL, train


@pytest.fixture
def command(tmp_path):
    write_scenes(tmp_path / "data", 8, 0)
    return [*SMALL, "--data", f"{tmp_path}/data", "--out", f"{tmp_path}/run"]


def begin(tmp_path, data="data"):
    options = {"data": f"{tmp_path}/{data}", "backbone": "resnet18", "pretrained": False, "size": 64, "epochs": 1}
    return start_run(make_config(options | {"scales": [1.0], "batch_size": 4}), tmp_path / "run")


def epochs(tmp_path):
    return len(Checkpoint.load(tmp_path / "run/last.pt").history)


@pytest.mark.parametrize("split", ["train", "val"])
def test_damaged_images_are_named_before_training(tmp_path, command, capsys, split):
    damaged = sorted(tmp_path.glob(f"data/{split}/images/*"))[:2][: 1 + (split == "train")]
    for path in damaged:
        os.truncate(path, 3000)
    with pytest.raises(SystemExit, match="cannot be read; mend or remove") as stop:
        train(command)
    assert all(str(path) in str(stop.value) for path in damaged)
    assert "epoch" not in capsys.readouterr().out
    for path in damaged:
        path.unlink()
    train(command)
    assert epochs(tmp_path) == 2


@pytest.mark.parametrize("data", ["data", "data/train"], ids=["own split", "held out"])
@pytest.mark.parametrize(
    ("harm", "count", "report"),
    [
        (lambda path: os.truncate(path, 3000), 1, "left out of this validation"),
        (os.unlink, 1, "1 validation images are gone"),
        (os.unlink, 2, "2 validation images are gone"),
    ],
)
@pytest.mark.usefixtures("command")
@pytest.mark.slow
def test_a_run_survives_the_loss_of_validation_images(tmp_path, capsys, data, harm, count, report):
    with begin(tmp_path, data) as run:
        for scene in run.val[:count]:
            harm(scene.image)
    with resume_run(run.folder) as resumed:
        assert [scene.image for scene in resumed.train] == [scene.image for scene in run.train]
    train(["--resume", str(run.folder)])
    assert report in capsys.readouterr().out
    assert ("map50" in Checkpoint.load(run.folder).history[0]) == (count == 1)


@pytest.mark.parametrize("apart", [False, True])
@pytest.mark.parametrize("gone", ["data/val", "data/val/images"])
@pytest.mark.slow
def test_a_run_survives_the_loss_of_its_validation_folder(tmp_path, command, gone, apart):
    train([*command, *["--data", f"{tmp_path}/data/train", "--val-data", f"{tmp_path}/data/val"] * apart])
    shutil.rmtree(tmp_path / gone)
    with resume_run(tmp_path / "run") as run:
        assert (len(run.train), run.val) == (8, [])


@pytest.mark.usefixtures("command")
def test_a_lost_training_image_is_named(tmp_path):
    with begin(tmp_path) as run:
        run.train[3].image.unlink()
    with pytest.raises(SystemExit, match=r"training images are missing \(train/images/0003\.png\)"):
        train(["--resume", str(run.folder)])


@pytest.mark.slow
def test_the_same_command_follows_an_early_kill(tmp_path):
    options = [*SMALL, "--out", f"{tmp_path}/run"]
    with subprocess.Popen(
        [sys.executable, "-m", "bwpdet", "train", *options, "--scenes", "5000"], env=ENVIRONMENT
    ) as process:
        while process.poll() is None and not (tmp_path / "run/scenes/train/images/0009.png").exists():
            time.sleep(0.005)
        try:
            with pytest.raises(SystemExit, match="another run is writing"):
                train([*options, "--scenes", "4"])
        finally:
            process.kill()
    train([*options, "--scenes", "4"])
    assert (epochs(tmp_path), len(list(tmp_path.glob("run/scenes/train/images/*")))) == (2, 4)


def test_two_runs_cannot_write_one_folder(tmp_path, command):
    with begin(tmp_path) as run:
        before = (run.folder / "last.pt").read_bytes()
        for second in (command, ["--resume", str(run.folder)]):
            with pytest.raises(SystemExit, match="another run is writing"):
                train(second)
        assert (run.folder / "last.pt").read_bytes() == before


def test_a_users_own_scenes_are_not_taken_for_a_killed_runs(tmp_path):
    (tmp_path / "scenes").mkdir()
    (tmp_path / "scenes/mine.txt").touch()
    with pytest.raises(SystemExit, match="will not be overwritten"):
        train([*SMALL, "--out", str(tmp_path)])
    assert [path.name for path in tmp_path.rglob("*")] == ["scenes", "mine.txt"]


def test_scenes_added_to_a_killed_runs_folder_are_not_taken_for_its_own(tmp_path, command):
    with begin(tmp_path) as run:
        (run.folder / "scenes").mkdir()
        (run.folder / "scenes/mine.txt").touch()
    with pytest.raises(SystemExit, match="will not be overwritten"):
        train([*SMALL, "--out", str(run.folder)])
    assert (run.folder / "scenes/mine.txt").exists()


def test_a_checkpoint_that_is_resumed_elsewhere_harms_nothing_there(tmp_path, command):
    train([*command, "--epochs", "1"])
    project = tmp_path / "project"
    (project / "cache").mkdir(parents=True)
    shutil.copy(tmp_path / "run/last.pt", project)
    in_the_way = [project / name for name in ("metrics.jsonl", "curves.png")]
    beside = [project / name for name in ("cache/0-0.npy", ".lock", "val.txt", "metrics.jsonl.partial")]
    for path in in_the_way + beside:
        path.write_text("mine")
    for path in in_the_way:
        with pytest.raises(SystemExit, match=f"did not write .*{path.name}"):
            train(["--resume", str(project)])
        assert path.read_text() == "mine"
        path.unlink()
    for _ in range(2):  # the second finds the files of the first
        train(["--resume", str(project)])
    assert {path.read_text() for path in beside} == {"mine"}
    assert (project / "metrics.jsonl").read_bytes() == (tmp_path / "run/metrics.jsonl").read_bytes()


@pytest.mark.parametrize(("room", "resumable"), [(1_000_000, False), (25_000_000, True)])
@pytest.mark.slow
def test_a_full_disk(tmp_path, command, full_disk, room, resumable):
    with full_disk(room), pytest.raises(SystemExit, match=r"last\.pt cannot be written"):
        train(command)
    train(["--resume", f"{tmp_path}/run"] if resumable else command)
    assert epochs(tmp_path) == 2


def test_a_run_on_deep_images_sees_them_as_prediction_will(tmp_path, command, raster, monkeypatch):
    """The first image is a dark chip, which by itself would be stretched four times as much."""
    expected = {}
    for index, path in enumerate(sorted(tmp_path.glob("data/*/images/*"))):
        image = read_image(path) // (1 if index else 4)
        expected[raster(np.dstack([image[..., :1] * 0, image]).astype(np.uint16) * 8, path.with_suffix(".tif"))] = image
        path.unlink()
    first = []
    monkeypatch.setattr(
        loop, "validate", lambda _, run, team: first.append(np.load(run.folder / CACHE / "0-0.npy")) or {}
    )
    train([*command, "--bands", "2", "3", "4", "--size", "128", "--epochs", "1"])
    rendering = Checkpoint.load(tmp_path / "run/last.pt").rendering
    for path, image in expected.items():
        np.testing.assert_array_equal(Raster(path, rendering)[:, :], image)
    np.testing.assert_array_equal(first[0], next(iter(expected.values())))
