"""The plugin's losses, calculator and assigner against MMRotate's own, and a whole training of the example."""

from functools import reduce
from pathlib import Path

import numpy as np
import pytest
import torch
from bwpdet.data.dataset import read_split
from bwpdet.data.synthetic import generate_scene, write_scene

import rotloss

mmrotate = pytest.importorskip("mmrotate", reason="needs onedl-mmrotate, with onedl-mmcv's compiled operators")

from mmengine import Config  # noqa: E402
from mmengine.structures import InstanceData  # noqa: E402
from mmrotate.registry import MODELS, TASK_UTILS  # noqa: E402
from mmrotate.structures import RotatedBoxes  # noqa: E402
from mmrotate.utils import register_all_modules  # noqa: E402

from benchmarks.gwd_study import data, results, score, training  # noqa: E402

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


@pytest.mark.parametrize(("stock_name", "horizontal"), [("RBboxOverlaps2D", False), ("FakeRBboxOverlaps2D", True)])
@pytest.mark.parametrize("mode", ["iou", "iof"])
@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize(
    "form", [RotatedBoxes, torch.clone, lambda b: torch.cat([b, b[:, :1]], 1)], ids=["boxes", "tensor", "scored"]
)
def test_calculator_gives_the_stock_overlaps(stock_name, horizontal, mode, aligned, form):
    a, b = form(OBJECTS.clone().requires_grad_()), form(OBJECTS * 1.1)
    stock = TASK_UTILS.build({"type": stock_name})(a, b, mode, aligned)
    ours = TASK_UTILS.build({"type": "RotlossOverlaps", "horizontal": horizontal})(a, b, mode, aligned)
    assert not ours.requires_grad
    torch.testing.assert_close(ours, stock)


def test_calculator_gives_a_negative_side_no_overlap():
    flipped = OBJECTS * torch.tensor([1, 1, 1, -1, 1])
    assert TASK_UTILS.build({"type": "RotlossOverlaps"})(flipped, OBJECTS).max() < 1e-3


def random_boxes(count, seed, kind="rbox"):
    numbers = torch.rand(count, 5, generator=torch.Generator().manual_seed(seed))
    boxes = numbers * torch.tensor([SIZE, SIZE, 30, 30, 3]) + torch.tensor([0, 0, 20, 20, -1.5])
    return RotatedBoxes(boxes).convert_to(kind)


def assigned(kind, options, priors, objects, regions=None):
    assigner = TASK_UTILS.build({"type": kind, "pos_iou_thr": 0.5, "neg_iou_thr": 0.4} | options)
    truth = InstanceData(bboxes=objects, labels=torch.arange(len(objects)) % 3)
    ignored = None if regions is None else InstanceData(bboxes=regions)
    return assigner.assign(InstanceData(priors=priors), truth, ignored)


def assert_assigns_as_stock(options, *boxes):
    stock, ours = (assigned(kind, options, *boxes) for kind in ("mmdet.MaxIoUAssigner", "RotlossMaxIoUAssigner"))
    assert ours.num_gts == stock.num_gts
    torch.testing.assert_close(ours.gt_inds, stock.gt_inds)
    torch.testing.assert_close(ours.labels, stock.labels)
    torch.testing.assert_close(ours.max_overlaps, stock.max_overlaps, rtol=0, atol=1e-5)
    return stock.gt_inds


ROTATED = {"iou_calculator": {"type": "RBboxOverlaps2D"}}
ASSIGNER_OPTIONS = [
    {},
    {"match_low_quality": False},
    {"min_pos_iou": 0.6},
    {"gt_max_assign_all": False},
    {"neg_iou_thr": (0.1, 0.4)},
    {"ignore_iof_thr": 0.5},
    {"ignore_iof_thr": 0.5, "ignore_wrt_candidates": False},
]


@pytest.mark.parametrize("options", ASSIGNER_OPTIONS, ids=str)
def test_assigner_follows_each_stock_option(options):
    """The second half of the priors repeats the first, and so does the last object, which makes ties."""
    priors, objects = random_boxes(150, 0).tensor.repeat(2, 1), random_boxes(12, 1).tensor[[*range(12), 0]]
    boxes, thresholds = (priors, objects, random_boxes(3, 2)), ROTATED | {"pos_iou_thr": 0.65}
    numbers = assert_assigns_as_stock(thresholds | options, *boxes)
    assert {-1, 0} < set(numbers.tolist())
    assert not options or not numbers.equal(assigned("mmdet.MaxIoUAssigner", thresholds, *boxes).gt_inds)


@pytest.mark.parametrize(
    ("calculator", "prior_kind", "object_kind"),
    [
        ({"type": "RBboxOverlaps2D"}, "rbox", "rbox"),
        ({"type": "FakeRBboxOverlaps2D"}, "rbox", "rbox"),
        ({"type": "RotlossOverlaps"}, "rbox", "rbox"),
        ({"type": "RotlossOverlaps", "horizontal": True}, "rbox", "rbox"),
        ({"type": "RBbox2HBboxOverlaps2D"}, "hbox", "rbox"),
        ({"type": "QBbox2HBboxOverlaps2D"}, "hbox", "qbox"),
        ({"type": "mmdet.BboxOverlaps2D"}, "hbox", "hbox"),
    ],
    ids=str,
)
@pytest.mark.parametrize(("prior_count", "object_count"), [(200, 12), (200, 0), (0, 12)])
def test_assigner_compares_the_boxes_of_each_calculator(calculator, prior_kind, object_kind, prior_count, object_count):
    options = {"iou_calculator": calculator, "ignore_iof_thr": 0.5, "ignore_wrt_candidates": False}
    priors, objects = random_boxes(prior_count, 0, prior_kind), random_boxes(object_count, 1, object_kind)
    numbers = assert_assigns_as_stock(options, priors, objects, random_boxes(2, 2, object_kind))
    assert (numbers > 0).any() == (prior_count > 0 and object_count > 0)


def test_assigner_gives_no_prior_to_an_object_that_touches_none():
    priors, objects = random_boxes(50, 0), torch.tensor([[1000.0, 1000, 20, 10, 0]])
    assert assigned("mmdet.MaxIoUAssigner", ROTATED, priors, objects).gt_inds.all()
    assert not assigned("RotlossMaxIoUAssigner", ROTATED, priors, objects).gt_inds.any()


def test_assigner_takes_a_scene_whose_matrix_would_be_160_gigabytes():
    centres = torch.cartesian_prod(torch.arange(500.0), torch.arange(400.0)) * 10
    priors = torch.cat([centres, torch.tensor([8, 4, 0.3]).expand(len(centres), 3)], 1)
    numbers = assigned("RotlossMaxIoUAssigner", ROTATED, priors, priors.flip(0)).gt_inds
    assert numbers.equal(torch.arange(len(priors), 0, -1))


def test_assigner_refuses_what_it_cannot_compare():
    with pytest.raises(ValueError, match="cannot stand in for the iou_calculator BboxOverlaps2D_GLIP"):
        assigned("RotlossMaxIoUAssigner", {"iou_calculator": {"type": "mmdet.BboxOverlaps2D_GLIP"}}, OBJECTS, OBJECTS)
    with pytest.raises(ValueError, match=r"reads boxes of 5 numbers, got shape \(4, 4\)"):
        assigned("RotlossMaxIoUAssigner", ROTATED, OBJECTS[:, :4], OBJECTS)


@pytest.mark.parametrize("loss", training.HEADS)
def test_the_example_trains_resumes_and_is_scored(loss, tmp_path):
    rng = np.random.default_rng(0)
    write_scene(tmp_path / "source", "scene", *generate_scene(rng, 128, {"ship": ((30, 50), (0.2, 0.4))}))
    scenes = read_split(tmp_path / "source").scenes
    data.prepare(scenes, scenes, tmp_path / "data", crop_count=2)
    torch.save({}, tmp_path / "backbone.pth")

    def run(seed):
        config = training.configure(loss, seed, tmp_path / "data", tmp_path / "backbone.pth", tmp_path / "run")
        config.model.test_cfg.update(score_thr=0, nms_pre=10)
        return training.train_and_detect(config)

    detections = run(seed=0)
    assert [len(boxes) > 0 for boxes, _, _ in detections] == [True] * data.VIEWS
    torch.testing.assert_close(run(seed=1), detections)  # the weights are the checkpoint's, whatever the seed
    scores = score.score(detections, tmp_path / "data" / "test", resamples=2)
    assert scores.resampled == {metric: [scores.measured[metric]] * 2 for metric in results.METRICS}
