"""Heads built from MMRotate's own configs compute their losses with the stock parts and with ours."""

from functools import reduce
from pathlib import Path

import pytest
import torch

import rotloss

mmrotate = pytest.importorskip("mmrotate", reason="needs onedl-mmrotate, with onedl-mmcv's compiled operators")

from mmengine import Config  # noqa: E402
from mmengine.structures import InstanceData  # noqa: E402
from mmrotate.registry import MODELS, TASK_UTILS  # noqa: E402
from mmrotate.structures import RotatedBoxes  # noqa: E402
from mmrotate.utils import register_all_modules  # noqa: E402

CONFIGS = Path(mmrotate.__file__).parent / ".mim" / "configs"
HEADS = {
    "retinanet": "gwd/rotated-retinanet-rbox-le90_r50_fpn_gwd_1x_dota.py",
    "atss": "rotated_atss/rotated-atss-le90_r50_fpn_1x_dota.py",
    "fcos": "rotated_fcos/rotated-fcos-le90_r50_fpn_1x_dota.py",
    "rtmdet": "rotated_rtmdet/rotated_rtmdet_tiny-3x-dota.py",
}
MODULES = [name for name in rotloss.__all__ if name.endswith("Loss")]
SIZE = 128
OBJECTS = torch.tensor([[41.0, 37, 52, 23, 0.3], [85, 90, 61, 33, -0.9], [30, 99, 27, 21, 1.2], [66, 61, 99, 70, 0.1]])
each_head = pytest.mark.parametrize("head", HEADS)


@pytest.fixture(scope="module", autouse=True)
def plugin():
    register_all_modules()
    Config.fromstring("custom_imports = dict(imports=['rotloss.integrations.mmrotate'])", ".py")


def box_loss(name, loss, calculator, objects=OBJECTS, positive_sides=False):
    """The box loss of a new head on two images, one of them empty, and its gradient for the features."""
    model = Config.fromfile(CONFIGS / HEADS[name]).model
    if model.train_cfg:
        model.train_cfg.assigner.iou_calculator = {"type": calculator}
    model.bbox_head.loss_bbox = loss
    model.bbox_head.update(train_cfg=model.train_cfg, in_channels=32, feat_channels=32)
    if name == "rtmdet":
        model.bbox_head.norm_cfg = {"type": "BN"}
    torch.manual_seed(0)
    head = MODELS.build(model.bbox_head)
    head.init_weights()
    if positive_sides:  # new FCOS and RTMDet heads predict sides of 0 and below, where the two libraries differ
        for key, parameter in head.named_parameters():
            if key.startswith(("conv_reg.", "rtm_reg.")) and key.endswith("bias"):
                torch.nn.init.ones_(parameter)
    features = [torch.randn(2, 32, SIZE // s, SIZE // s, requires_grad=True) for s, _ in head.prior_generator.strides]
    truth = [InstanceData(bboxes=RotatedBoxes(b), labels=torch.arange(len(b))) for b in (objects, objects[:0])]
    metas = [{"img_shape": (SIZE, SIZE), "pad_shape": (SIZE, SIZE)}] * 2
    losses = head.loss_by_feat(*head(features), truth, metas)["loss_bbox"]
    total = sum(losses) if isinstance(losses, list) else losses
    return total.detach(), torch.cat([g.flatten() for g in torch.autograd.grad(total, features)])


@each_head
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("gwd", {"loss_weight": 5.0}),
        ("gwd", {"fun": "sqrt", "tau": 2.0, "normalize": False}),
        ("kld", {}),
        ("kld", {"tau": 1, "sqrt": False, "loss_weight": 5.5}),
    ],
)
def test_gaussian_losses_give_the_stock_numbers(head, kind, options):
    stock_loss, our_loss = {"type": "GDLoss", "loss_type": kind}, {"type": f"Rotloss{kind.upper()}Loss"}
    stock, stock_gradient = box_loss(head, stock_loss | options, "RBboxOverlaps2D", positive_sides=True)
    ours, gradient = box_loss(head, our_loss | options, "RotlossOverlaps", positive_sides=True)
    assert stock > 0
    assert stock_gradient.norm() > 0
    torch.testing.assert_close(ours, stock, rtol=1e-5, atol=0)
    assert (gradient - stock_gradient).norm() < 1e-4 * stock_gradient.norm()


@each_head
@pytest.mark.parametrize("module", MODULES)
def test_every_module_gives_a_gradient(head, module):
    loss, gradient = box_loss(head, {"type": f"Rotloss{module}"}, "RotlossOverlaps")
    assert 0 < loss < torch.inf
    assert 0 < gradient.norm() < torch.inf


@pytest.mark.parametrize(
    ("config", "path"),
    [
        ("rotated_retinanet/rotated-retinanet-rbox-le90_r50_fpn_1x_dota.py", ["bbox_head"]),
        ("s2anet/s2anet-le135_r50_fpn_1x_dota.py", ["bbox_head_init"]),
        ("oriented_rcnn/oriented-rcnn-le90_r50_fpn_1x_dota.py", ["roi_head", "bbox_head"]),
        ("gliding_vertex/gliding-vertex-rbox_r50_fpn_1x_dota.py", ["roi_head", "bbox_head"]),
    ],
)
def test_encoded_offsets_are_refused_by_every_geometric_loss(config, path):
    head = reduce(getattr, path, Config.fromfile(CONFIGS / config).model)
    for module in set(MODULES) - {"SmoothL1Loss"}:
        head.loss_bbox = {"type": f"Rotloss{module}"}
        with pytest.raises(
            ValueError, match=f"encoded offsets to its loss_bbox, Rotloss{module}.*reg_decoded_bbox=True"
        ):
            MODELS.build(head)
    assert type(MODELS.build({**head, "reg_decoded_bbox": True}).loss_bbox).__name__ == module
    assert type(MODELS.build({**head, "loss_bbox": {"type": "RotlossSmoothL1Loss"}}).loss_bbox) is rotloss.SmoothL1Loss


@each_head
def test_a_batch_without_objects_gives_zero(head):
    loss, gradient = box_loss(head, {"type": "RotlossJIoULoss"}, "RotlossOverlaps", OBJECTS[:0])
    assert loss == 0
    assert not gradient.any()


@pytest.mark.parametrize("mode", ["iou", "iof"])
@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize(
    "form", [RotatedBoxes, torch.clone, lambda b: torch.cat([b, b[:, :1]], 1)], ids=["boxes", "tensor", "scored"]
)
def test_calculator_gives_the_stock_overlaps(mode, aligned, form):
    a, b = form(OBJECTS.clone().requires_grad_()), form(OBJECTS * 1.1)
    stock, ours = (
        TASK_UTILS.build({"type": name})(a, b, mode, aligned) for name in ("RBboxOverlaps2D", "RotlossOverlaps")
    )
    assert not ours.requires_grad
    torch.testing.assert_close(ours, stock)


def test_calculator_gives_a_negative_side_no_overlap():
    flipped = OBJECTS * torch.tensor([1, 1, 1, -1, 1])
    assert TASK_UTILS.build({"type": "RotlossOverlaps"})(flipped, OBJECTS).max() < 1e-3
