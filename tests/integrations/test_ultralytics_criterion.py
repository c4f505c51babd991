import pytest
import torch
from ultralytics.cfg import get_cfg
from ultralytics.nn.tasks import OBBModel
from ultralytics.utils.metrics import probiou

import rotloss
from benchmarks import scenes
from rotloss.integrations.ultralytics import Recipe
from rotloss.integrations.ultralytics._criterion import branches, install
from rotloss.integrations.ultralytics._recipe import LOSSES

MODELS = ["yolo11n-obb.yaml", "yolo26n-obb.yaml"]  # one branch with DFL; two branches with L1
OBJECTS = torch.tensor([[0.4, 0.35, 0.6, 0.3, 0.3], [0.6, 0.7, 0.5, 0.35, 2.0]])
SPECKS = torch.tensor([[0.4, 0.35, 4 / 64, 2 / 64, 0.3], [0.6, 0.7, 3 / 64, 3 / 64, 1.0]])  # smaller than a stride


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


@pytest.mark.parametrize("objects", [OBJECTS, SPECKS], ids=["large", "small"])
def test_our_probiou_gives_the_stock_losses_and_gradient(network, objects):
    stock, stock_gradient = step(network, None, objects)
    ours, gradient = step(network, Recipe("probiou", exact_assigner=False), objects)
    assert stock[0] > 0
    torch.testing.assert_close(ours, stock, rtol=1e-5, atol=0)
    assert (gradient - stock_gradient).norm() < 1e-4 * stock_gradient.norm()


def crowd(counts=(60, 0, 5)):
    """An assigner's arguments for images of 256 pixels. No two pairs tie, as every candidate overlaps its object."""
    generator = torch.Generator().manual_seed(0)
    points, strides = scenes.anchor_points(256)
    boxes = scenes.untrained_boxes(points, strides, len(counts))
    boxes[..., 2:4] += 30
    objects = scenes.scattered(len(counts) * max(counts), 256).view(len(counts), -1, 5)
    objects[:, ::4, 2:4] /= 10
    objects[:, 1::9, 2:4] = torch.tensor([250.0, 9])  # too long for the finest level
    is_object = (torch.arange(max(counts)) < torch.tensor(counts)[:, None])[..., None].float()
    labels = torch.randint(3, is_object.shape, generator=generator).float()
    scores = torch.rand(len(counts), len(points), 3, generator=generator)
    return scores, boxes, points, labels, objects * is_object, is_object, strides.flatten()


@pytest.mark.parametrize("exact", [False, True], ids=["probiou", "exact"])
def test_the_assigners_equal_the_dense_one_in_a_crowd(network, exact):
    step(network, Recipe(exact_assigner=exact))
    for ours, stock in zip(branches(network.criterion), branches(network.init_criterion()), strict=True):
        stock.assigner.num_classes = 3
        if exact:
            stock.assigner.iou_calculation = ours.assigner.iou_calculation
        found, expected = ours.assigner(*crowd()), stock.assigner(*crowd())
        assert expected[3].sum() > 50
        torch.testing.assert_close(found, expected, rtol=1e-6, atol=0)


def test_no_tensor_has_a_number_for_each_object_and_anchor(network):
    objects = scenes.scattered(500, 64) / torch.tensor([64, 64, 640, 128, 1])
    with torch.profiler.profile(record_shapes=True) as profile:
        assert step(network, Recipe(), objects)[0][0] > 0
    shapes = {tuple(shape) for event in profile.events() for shape in event.input_shapes}
    assert (2, 500, 5) in shapes and (2, 84, 5) in shapes
    assert not [shape for shape in shapes if 84 in shape and (500 in shape or 1000 in shape)]


def small_pairs():
    """In strides: targets from a quarter to a whole one, and predictions that go down to no size."""
    generator = torch.Generator().manual_seed(0)
    target = torch.rand(2000, 5, generator=generator) * torch.tensor([0, 0, 0.75, 0.75, 3]) + 0.25
    pred = target + 0.1 * torch.randn(2000, 5, generator=generator)
    pred[:500, 2:4] *= torch.logspace(-6, 0, 500)[:, None]
    pred[0, 2:4] = 0
    return pred.requires_grad_(), target


def test_the_floor_is_the_stock_one_and_can_be_taken_away():
    pred, target = small_pairs()
    stock = 1 - probiou(pred, target, floor=0.01)[:, 0]
    torch.testing.assert_close(Recipe("probiou").box_losses(pred, target), stock, rtol=0, atol=1e-3)
    bare = Recipe("probiou", variance_floor=0).box_losses(pred, target)
    assert torch.equal(bare, rotloss.probiou_loss(pred, target, reduction="none"))


def test_the_default_bounds_the_gradient_of_small_boxes_as_the_stock_loss_does():
    pred, target = small_pairs()
    (ours,) = torch.autograd.grad(Recipe().box_losses(pred, target).sum(), pred)
    (stock,) = torch.autograd.grad(probiou(pred, target, floor=0.01).sum(), pred)
    assert ours.norm(dim=1).max() < 2.5 * stock.norm(dim=1).max()


@pytest.mark.parametrize("loss", [name for name in LOSSES if name != "probiou"])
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
        arguments = one.repeat(1, 10, 1), pred.repeat(1, 10, 1), anchors, one * 0, truth, one
        _, _, scores, _, _ = ours.assigner(*arguments, torch.full((10,), 8.0))
        assert scores.max().item() == pytest.approx(1 / 3, rel=1e-4)


def test_boxes_smaller_than_a_stride_keep_their_weight_in_a_new_head(network):
    stock, ours, all_exact = (step(network, recipe, SPECKS)[0] for recipe in (None, Recipe(), Recipe(small_area=0)))
    assert torch.equal(ours[1:], stock[1:])
    assert all_exact[0] < 0.1 * stock[0] < ours[0]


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
    ("fields", "message"),
    [
        (["ciou"], "loss must be"),
        (["gwd", {"tau": 0.5}], "tau must be"),
        (["iou", {"tau": 1}], "'tau'"),
        (["iou", {"reduction": "sum"}], "'reduction'"),
        (["iou", {}, True, -1], "variance_floor must be"),
    ],
)
def test_a_bad_recipe_is_refused_before_training(fields, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Recipe(*fields)
