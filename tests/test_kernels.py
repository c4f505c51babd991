"""Each build of the kernels against the reference, and against finite differences."""

import json
from pathlib import Path

import pytest
import torch
from cases import DEFAULTS, EVERY_DEFAULT, EVERY_VARIANT, each, pairs, with_gradients
from torch.testing import assert_close

import rotloss

# Around the register widths, the CUDA block and the pieces that threads take.
SIZES = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 255, 256, 257, 511, 512, 513, 2047, 2049]
PEERS = json.loads((Path(__file__).parent / "data/peer_losses.json").read_text())


@each(EVERY_VARIANT)
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 2e-4), (torch.float64, 1e-10)])
def test_kernel_equals_reference(loss, backend, dtype, tolerance, set_threads):
    set_threads(2)
    pred, target = loss.pairs(SIZES[-1], backend, dtype)
    pred[::7, :2] += 60
    expected = with_gradients(loss(rotloss.reference), pred.double(), target.double(), reduction="none")
    whole = with_gradients(loss(), pred, target, reduction="none")
    assert_close(whole, expected, atol=tolerance, rtol=tolerance, check_dtype=False)
    for size in SIZES:
        part = with_gradients(loss(), pred[:size], target[:size], reduction="none")
        assert all(torch.equal(x, y[:size]) for x, y in zip(part, whole, strict=True))
        only_pred = with_gradients(loss(), pred[:size], target=target[:size], reduction="sum")
        assert_close(only_pred, (part[0].sum(), part[1]))
        assert torch.equal(loss()(pred[:size], target[:size], reduction="none"), part[0])


@each(EVERY_VARIANT)
def test_gradcheck(loss, device):
    inputs = [x.requires_grad_() for x in loss.pairs(6, device, torch.float64)]
    assert torch.autograd.gradcheck(lambda p, t: loss()(p, t, reduction="none"), inputs, check_batched_grad=True)


@each(EVERY_DEFAULT)
def test_threads_do_not_change_a_bit(loss, set_threads):
    pred, target = loss.pairs(10_001)
    results = []
    for threads in (1, 2, 3):
        set_threads(threads)
        results.append(with_gradients(loss(), pred, target))
    assert_close(results[1:], [results[0]] * 2, atol=0, rtol=0)


def test_more_rows_than_one_cuda_grid(real_device):
    pred, target = pairs(1_100_001, real_device)
    rows = rotloss.gwd_loss(pred, target, reduction="none")
    assert_close(rows[-1000:], rotloss.reference.gwd_loss(pred[-1000:], target[-1000:], reduction="none"))
    assert_close(rotloss.gwd_loss(pred, target), rows.double().mean().float())


@each(DEFAULTS, without=["smooth_l1_loss"])
@pytest.mark.parametrize(("dtype", "largest", "tolerance"), [(torch.float32, 38, 1e-5), (torch.float64, 308, 1e-12)])
def test_angles_of_any_size(loss, backend, dtype, largest, tolerance):
    pred, target = pairs(1000, backend, dtype)
    pred[:, 4] = torch.logspace(0, largest, 1000, dtype=dtype)
    target[::2, 4] = -torch.logspace(5, -30, 500, dtype=dtype)
    expected = loss(rotloss.reference)(pred.double(), target.double(), reduction="none")
    assert_close(loss()(pred, target, reduction="none").double(), expected, atol=tolerance, rtol=tolerance)


@each(DEFAULTS)
def test_logarithms_and_exponentials_over_their_range(loss, backend):
    pred, target = pairs(500, backend, torch.float64)
    pred[:, 2:4] *= torch.logspace(-4, 4, 500, device=backend)[:, None]
    expected = loss(rotloss.reference)(pred, target, reduction="none")
    assert_close(loss()(pred, target, reduction="none"), expected, atol=1e-13, rtol=1e-11)


@pytest.mark.parametrize("case", PEERS["cases"], ids=lambda case: f"{case['function']}{case['options']}")
def test_peers_numbers(case, lib, device):
    pred, target, value, grad = (
        torch.tensor(x, dtype=torch.float64, device=device)
        for x in (PEERS["pred"], PEERS["target"], case["loss"], case["grad"])
    )
    actual = with_gradients(getattr(lib, case["function"]), pred, target, reduction="none", **case["options"])
    assert_close(actual[0], value, atol=1e-5, rtol=1e-5)
    assert_close(actual[1], grad, atol=1e-4, rtol=1e-4)
