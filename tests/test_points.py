"""Points in boxes."""

import math

import pytest
import torch

import rotloss
from benchmarks import oracle, scenes


@pytest.mark.parametrize(("n", "m"), [(1, 1), (700, 3), (3, 700), (300, 50), (0, 4), (4, 0)])
@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64])
def test_against_the_edges(lib, backend, n, m, dtype):
    points, boxes = scenes.scattered(n, 150)[:, :2].to(backend, dtype), scenes.scattered(m, 150, 1).to(backend, dtype)
    found = lib.points_in_boxes(points, boxes)
    assert (found.dtype, found.shape) == (torch.bool, (n, m))
    for column, box in zip(found.T.tolist(), boxes.tolist(), strict=True):
        assert column == oracle.contains(box, points.double().cpu().numpy()).tolist()


@pytest.mark.parametrize("quarters", range(-2, 5))
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_the_outline_is_inside_at_right_angles(lib, device, quarters, dtype):
    grid = torch.cartesian_prod(torch.arange(-21.0, 22), torch.arange(-3.0, 4)).to(device, dtype)
    box = grid.new_tensor([[100, 50, *((4, -40) if quarters % 2 else (40, 4)), quarters * math.pi / 2]])
    assert torch.equal(
        lib.points_in_boxes(grid + box[:, :2], box)[:, 0], (grid.abs() <= grid.new_tensor([20, 2])).all(-1)
    )


def test_a_point_in_the_slack_does_not_depend_on_its_neighbours(lib, backend):
    points = torch.tensor([[500, 1.0001], [0, 0]], device=backend)
    box = points.new_tensor([[0, 0, 1000, 2, math.pi]])
    assert lib.points_in_boxes(points[:1], box).item() and lib.points_in_boxes(points, box).all()


def test_batches_and_odd_numbers(lib, device):
    points = torch.tensor([[0, 0], [3, 0], [math.nan, 0], [0, math.inf]], device=device)
    boxes = points.new_tensor([[[0, 0, 0, 0, 0], [0, 0, 9, 1, 0]], [[0, 0, math.inf, 1, 0], [3, 0, 1, 1, 2]]])
    expected = [[[1, 1], [0, 1], [0, 0], [0, 0]], [[0, 0], [0, 1], [0, 0], [0, 0]]]
    assert lib.points_in_boxes(points, boxes.requires_grad_()).tolist() == expected
    many = lib.points_in_boxes(points.repeat(5, 1), boxes)
    assert many.tolist() == [5 * rows for rows in expected]
    assert torch.equal(torch.vmap(lib.points_in_boxes, (None, 0))(points.repeat(5, 1), boxes), many)


def test_it_compiles(real_device):
    boxes = scenes.scattered(30, 100).to(real_device)
    compiled = torch.compile(rotloss.points_in_boxes, fullgraph=True, dynamic=True, backend="aot_eager")
    assert torch.equal(compiled(boxes[:20, :2], boxes), rotloss.points_in_boxes(boxes[:20, :2], boxes))


def test_bad_input(lib):
    with pytest.raises(ValueError, match=r"points must have shape \(\.\.\., 2\) for \(x, y\), got \(4, 3\)"):
        lib.points_in_boxes(torch.ones(4, 3), torch.ones(2, 5))
    with pytest.raises(ValueError, match=r"boxes must have shape \(\.\.\., N, 5\), got \(5,\)"):
        lib.points_in_boxes(torch.ones(4, 2), torch.ones(5))
