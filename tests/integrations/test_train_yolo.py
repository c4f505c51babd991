import pickletools
import sys
import zipfile

import cv2
import numpy as np
import pytest
import torch

import rotloss

pytest.importorskip("ultralytics", reason="needs Ultralytics (AGPL-3.0)")

from integrations import train_yolo
from integrations.train_yolo import LOSSES, BoxLoss, ExactAssigner, Recipe, RotlossTrainer, branches, install
from ultralytics import YOLO
from ultralytics.cfg import get_cfg
from ultralytics.models.yolo.obb import OBBTrainer
from ultralytics.nn.tasks import OBBModel
from ultralytics.utils.loss import RotatedBboxLoss

MODELS = ["yolo11n-obb.yaml", "yolo26n-obb.yaml"]  # one branch with DFL; two branches with L1
OBJECTS = torch.tensor([[0.4, 0.35, 0.6, 0.3, 0.3], [0.6, 0.7, 0.5, 0.35, 2.0]])
GWD = Recipe("gwd", {"tau": 1.0})


@pytest.fixture(scope="module", params=MODELS)
def network(request):
    torch.manual_seed(0)
    model = OBBModel(request.param, nc=1, verbose=False)
    model.args = get_cfg()
    return model


def step(model, recipe, objects=OBJECTS):
    """The losses (box, class, sides, angle) of one batch, and the box loss's gradient for the first layer."""
    model.criterion = None
    if recipe:
        install(model, recipe)
    images = torch.rand(2, 3, 64, 64, generator=torch.Generator().manual_seed(0))
    zeros = torch.zeros(len(objects))
    losses, _ = model({"img": images, "batch_idx": zeros, "cls": zeros, "bboxes": objects})
    return losses.detach(), torch.autograd.grad(losses[0], next(model.parameters()))[0]


def test_our_probiou_gives_the_stock_losses_and_gradient(network, monkeypatch):
    monkeypatch.setattr(RotatedBboxLoss, "floor", 0.0)  # the stock loss adds this to each variance
    stock, stock_gradient = step(network, None)
    ours, gradient = step(network, Recipe("probiou", exact_assigner=False))
    torch.testing.assert_close(ours, stock, rtol=1e-5, atol=0)
    assert (gradient - stock_gradient).norm() < 1e-4 * stock_gradient.norm()


@pytest.mark.parametrize("loss", LOSSES)
def test_every_loss_replaces_the_box_term_alone(network, loss):
    stock, _ = step(network, None)
    ours, gradient = step(network, Recipe(loss, exact_assigner=False))
    assert ours[0] != stock[0]
    assert torch.equal(ours[1:], stock[1:])
    assert 0 < gradient.norm() < torch.inf


def test_assigner_keeps_its_settings_and_scores_by_exact_iou(network):
    step(network, Recipe())
    for ours, stock in zip(branches(network.criterion), branches(network.init_criterion()), strict=True):
        assert vars(stock.assigner).items() <= vars(ours.assigner).items()
        truth, pred = torch.tensor([[[[32.0, 32, 40, 20, 0]]], [[[32.0, 32, 20, 40, 0]]]])
        one = torch.ones(1, 1, 1)
        anchors = torch.full((10, 2), 32.0)
        _, _, scores, _, _ = ours.assigner(one.repeat(1, 10, 1), pred.repeat(1, 10, 1), anchors, one * 0, truth, one)
        assert scores.max().item() == pytest.approx(1 / 3, rel=1e-4)


def test_a_batch_without_objects(network):
    losses, gradient = step(network, Recipe(), OBJECTS[:0])
    assert losses[0] == 0
    assert not gradient.any()


def test_mixed_precision(network):
    with torch.autocast("cpu", torch.bfloat16):
        losses, gradient = step(network, Recipe("jiou"))
    assert losses.isfinite().all()
    assert 0 < gradient.norm() < torch.inf


@pytest.mark.parametrize(
    ("loss", "options", "message"),
    [("ciou", {}, "loss must be"), ("gwd", {"tau": 0.5}, "tau must be"), ("iou", {"tau": 1}, "'tau'")],
)
def test_a_bad_recipe_is_refused_before_training(loss, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Recipe(loss, options)


class Interrupted(Exception):
    pass


def interrupt(trainer):
    raise Interrupted


def first_epoch(trainer_class, model, folder):
    """Stops a run of three epochs after its first, and returns the checkpoint."""
    corners = rotloss.box_convert(OBJECTS, "rotloss", "corners").flatten(1).tolist()
    for kind in ("images", "labels"):
        (folder / kind).mkdir()
    for index in range(2):
        cv2.imwrite(
            str(folder / f"images/{index}.png"), np.random.default_rng(index).integers(0, 255, (64, 64, 3), "B")
        )
        (folder / f"labels/{index}.txt").write_text("".join(f"0 {' '.join(map(str, row))}\n" for row in corners))
    (folder / "data.yaml").write_text("train: images\nval: images\nnames: [ship]\n")
    yolo = YOLO(model)
    yolo.add_callback("on_model_save", interrupt)
    settings = {"epochs": 3, "imgsz": 64, "batch": 2, "device": "cpu", "plots": False, "project": str(folder)}
    with pytest.raises(Interrupted):
        yolo.train(trainer=trainer_class, data=str(folder / "data.yaml"), **settings)
    return yolo.trainer.last


class GWDTrainer(RotlossTrainer):
    recipe = GWD


@pytest.mark.parametrize("model", MODELS)
def test_resume_keeps_the_recipe(model, tmp_path):
    last = first_epoch(GWDTrainer, model, tmp_path)
    with zipfile.ZipFile(last) as archive:
        pickled = archive.read(next(name for name in archive.namelist() if name.endswith("data.pkl")))
    needed = {name.split(".")[0] for code, name, _ in pickletools.genops(pickled) if code.name == "GLOBAL"}
    assert "ultralytics" in needed
    assert not needed & {"rotloss", "integrations", __name__}

    yolo = YOLO(last)
    yolo.train(trainer=RotlossTrainer, resume=True)
    trainer = yolo.trainer
    assert (trainer.start_epoch, trainer.epoch) == (1, 2)
    for branch in branches(trainer.model.criterion) + branches(trainer.ema.ema.criterion):
        assert type(branch.assigner) is ExactAssigner
        assert type(branch.bbox_loss) is BoxLoss
        assert (branch.bbox_loss.function.func, branch.bbox_loss.function.keywords) == (rotloss.gwd_loss, GWD.options)
    if "26" in model:
        assert trainer.model.criterion.updates == 3


@pytest.mark.parametrize(("first", "message"), [(GWDTrainer, "cannot resume with"), (OBBTrainer, "stock loss")])
def test_resume_refuses_to_change_the_loss(first, message, tmp_path, monkeypatch):
    last = first_epoch(first, MODELS[0], tmp_path)
    saved = last.read_bytes()
    monkeypatch.setattr(sys, "argv", ["train_yolo.py", "--loss", "kld", f"resume={last}"])
    with pytest.raises(ValueError, match=message):
        train_yolo.main()
    assert last.read_bytes() == saved
