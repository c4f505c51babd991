"""Runs of three epochs on two images, started, stopped and resumed as users do."""

import pickletools
import subprocess
import sys
import zipfile
from dataclasses import asdict
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
import ultralytics
from ultralytics.utils import DEFAULT_CFG_PATH
from ultralytics.utils.dist import generate_ddp_file
from ultralytics.utils.loss import RotatedBboxLoss
from ultralytics.utils.tal import RotatedTaskAlignedAssigner

import rotloss
from examples.integrations import train_yolo
from rotloss.integrations.ultralytics import YOLO, Recipe, RotlossTrainer, RotlossValidator
from rotloss.integrations.ultralytics._criterion import ExactAssigner, branches

pytestmark = pytest.mark.slow

MODELS = ["yolo11n-obb.yaml", "yolo26n-obb.yaml"]  # one branch with DFL; two branches with L1
OBJECTS = torch.tensor([[0.4, 0.35, 0.6, 0.3, 0.3], [0.6, 0.7, 0.5, 0.35, 2.0]])
GWD = Recipe("gwd", {"tau": 1.0})


class Interrupted(Exception):
    pass


def interrupt(trainer):
    raise Interrupted


@pytest.fixture
def settings(tmp_path):
    corners = rotloss.box_convert(OBJECTS, "rotloss", "corners").flatten(1).tolist()
    for kind in ("images", "labels"):
        (tmp_path / kind).mkdir()
    for index in range(2):
        pixels = np.random.default_rng(index).integers(0, 255, (64, 64, 3), "B")
        cv2.imwrite(str(tmp_path / f"images/{index}.png"), pixels)
        (tmp_path / f"labels/{index}.txt").write_text("".join(f"0 {' '.join(map(str, row))}\n" for row in corners))
    (data := tmp_path / "data.yaml").write_text("train: images\nval: images\nnames: [ship]\n")
    run = {"epochs": 3, "imgsz": 64, "batch": 2, "device": "cpu", "plots": False}
    return run | {"data": str(data), "project": str(tmp_path)}


def first_epoch(yolo, **settings):
    """Stops a run after its first epoch, and returns the checkpoint."""
    yolo.add_callback("on_model_save", interrupt)
    with pytest.raises(Interrupted):
        yolo.train(**settings)
    return yolo.trainer.last


def resume(last):
    yolo = YOLO(last)
    yolo.train(resume=True)
    assert (yolo.trainer.start_epoch, yolo.trainer.epoch) == (1, 2)
    return yolo.trainer


def assert_trained_with(trainer, recipe, iou=0.5):
    assert type(trainer.validator) is RotlossValidator
    assert trainer.validator.args.iou == iou
    for branch in branches(trainer.model.criterion) + branches(trainer.ema.ema.criterion):
        assert branch.bbox_loss.recipe == recipe
        assert (type(branch.assigner) is ExactAssigner) == recipe.exact_assigner


def packages_needed(checkpoint):
    with zipfile.ZipFile(checkpoint) as archive:
        pickled = archive.read(next(name for name in archive.namelist() if name.endswith("data.pkl")))
    return {name.split(".")[0].split()[0] for code, name, _ in pickletools.genops(pickled) if code.name == "GLOBAL"}


@pytest.mark.parametrize("model", MODELS)
def test_a_run_keeps_its_recipe_and_leaves_plain_weights(model, settings):
    last = first_epoch(YOLO(model), recipe=GWD, iou=0.7, **settings)
    saved = last.read_bytes()
    assert "rotloss" not in packages_needed(last)
    for how in (True, str(last)):
        with pytest.raises(NotImplementedError, match=r"resume it with rotloss\.integrations\.ultralytics\.YOLO"):
            ultralytics.YOLO(last).train(resume=how)
    with pytest.raises(ValueError, match="cannot resume with"):
        YOLO(last).train(resume=True, recipe=Recipe("kld"))
    assert last.read_bytes() == saved

    trainer = resume(last)
    assert_trained_with(trainer, GWD, iou=0.7)
    if "26" in model:
        assert trainer.model.criterion.updates == 3
    for weights in (trainer.last, trainer.best):
        assert packages_needed(weights) <= {"ultralytics", "torch", "collections", "__builtin__", "numpy", "_codecs"}
        finished = ultralytics.YOLO(weights)
        assert finished.ckpt["train_args"]["optimizer"] == "AdamW"
        assert finished.model.yaml["rotloss"] == asdict(GWD)


def test_stock_and_our_runs_start_from_each_others_weights(settings):
    ours = YOLO(MODELS[0])
    ours.train(**settings | {"epochs": 1})
    assert_trained_with(ours.trainer, Recipe())

    stock = ultralytics.YOLO(ours.trainer.last)
    last = first_epoch(stock, **settings)
    assert type(stock.trainer.model.criterion.bbox_loss) is RotatedBboxLoss
    assert type(stock.trainer.model.criterion.assigner) is RotatedTaskAlignedAssigner
    assert_trained_with(resume(last), Recipe("probiou", exact_assigner=False))  # the stock loss, which it began with

    again = YOLO(last)
    again.train(**settings | {"epochs": 1})
    assert_trained_with(again.trainer, Recipe())


@pytest.mark.parametrize("model", MODELS)
def test_a_run_of_the_first_release_resumes_with_its_own_loss(model, settings):
    """That release wrote a stock checkpoint with these three keys, and scored it by ProbIoU."""

    def record(trainer):
        trainer.model.yaml["rotloss"] = {"loss": "probiou", "options": {}, "exact_assigner": True}
        trainer.best_fitness = trainer.stopper.best_fitness = 0.99

    yolo = ultralytics.YOLO(model)
    yolo.add_callback("on_train_start", record)
    last = first_epoch(yolo, iou=0.7, **settings)
    last.with_name("best.pt").write_bytes(last.read_bytes())
    trainer = resume(last)
    assert_trained_with(trainer, Recipe("probiou", {}, exact_assigner=True, variance_floor=0, small_area=0))
    assert trainer.best_fitness == trainer.stopper.best_fitness < 0.5
    assert "Epochs 1 to 1 in results.csv were scored without rotloss" in (trainer.save_dir / "rotloss.txt").read_text()


def test_a_multi_gpu_worker_gets_the_recipe(settings):
    """The script that Ultralytics writes for its workers, run as one process on the CPU."""
    yolo = YOLO(MODELS[1])

    class Launcher(RotlossTrainer):
        def train(self):
            if Path(sys.argv[0]).name.startswith("_temp_"):
                return super().train()
            subprocess.run([sys.executable, generate_ddp_file(self)], check=True)

    yolo.train(Launcher, GWD, **settings | {"epochs": 1})
    assert yolo.model.yaml["rotloss"] == asdict(GWD)


def test_a_list_of_data_sets_trains_with_the_recipe(settings, tmp_path):
    YOLO(MODELS[0]).train(**settings | {"epochs": 1, "data": [settings["data"]]})
    (last,) = tmp_path.rglob("last.pt")
    assert YOLO(last).model.yaml["rotloss"] == asdict(Recipe())


def test_distillation_keeps_the_recipe(settings, tmp_path):
    YOLO(MODELS[0]).save(teacher := tmp_path / "teacher.pt")
    last = first_epoch(YOLO(MODELS[0]), recipe=GWD, distill_model=str(teacher), **settings)
    assert_trained_with(resume(last), GWD)


def test_the_command_line(settings, tmp_path, monkeypatch):
    pairs = [f"{key}={value}" for key, value in (settings | {"epochs": 1, "model": MODELS[0]}).items()]
    monkeypatch.setattr(sys, "argv", ["train_yolo.py", "--loss", "gwd", "--options", '{"tau": 1}', *pairs])
    train_yolo.main()
    assert YOLO(tmp_path / "train/weights/last.pt").model.yaml["rotloss"] == asdict(GWD)


@pytest.mark.parametrize(("written", "used"), [("", 0.5), (0.6, 0.6)])
def test_a_copied_default_config_does_not_bring_the_stock_threshold_back(settings, tmp_path, written, used):
    (config := tmp_path / "copy.yaml").write_text(DEFAULT_CFG_PATH.read_text().replace("\niou:", f"\niou: {written}"))
    yolo = YOLO(MODELS[0])
    yolo.train(cfg=str(config), **settings | {"epochs": 1})
    assert_trained_with(yolo.trainer, Recipe(), iou=used)
    (note,) = (yolo.trainer.save_dir / "rotloss.txt").read_text().splitlines()
    assert "exact IoU" in note


def test_a_training_on_tiles_merges_them_by_exact_iou(settings, monkeypatch):
    monkeypatch.setattr("ultralytics.utils.nms.batch_probiou", None)  # so a call of it fails
    yolo = YOLO(MODELS[0])
    yolo.train(**settings | {"epochs": 1, "tile": 48, "conf": 0.0})
    assert yolo.trainer.validator.dataloader.dataset.tile_counts == [4, 4]
    assert yolo.trainer.validator.seen == 2


def test_a_trainer_that_would_merge_by_probiou_is_stopped(settings):
    class Mine(RotlossTrainer):
        validator_cls = ultralytics.models.yolo.obb.OBBValidator

    with pytest.raises(ValueError, match="must give a RotlossValidator"):
        YOLO(MODELS[0]).train(Mine, **settings)


def test_what_would_run_as_stock_is_refused():
    with pytest.raises(ValueError, match="needs an oriented-box model"):
        YOLO("yolo11n.yaml").train(recipe=GWD)
    yolo = YOLO(MODELS[0])
    with pytest.raises(ValueError, match="derived from RotlossTrainer"):
        yolo.train(ultralytics.models.yolo.obb.OBBTrainer)
    with pytest.raises(TypeError, match="must be a Recipe"):
        yolo.train(recipe="gwd")
    with pytest.raises(NotImplementedError, match="stock loss"):
        yolo.tune()
