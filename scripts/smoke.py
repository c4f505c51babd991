"""Runs every kernel of an installed rotloss, with its backward pass, against the reference."""

import argparse

import torch

import rotloss


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cuda", choices=["yes", "no"], help="must the CUDA kernels have been built?")
    parser.add_argument("--torch", default="", help="the version of torch that must be in use")
    args = parser.parse_args()
    backends = rotloss.backends()
    assert args.cuda in (None, "yes" if backends.cuda_version else "no"), backends
    assert torch.__version__.startswith(args.torch), torch.__version__

    torch.manual_seed(0)
    pred, target = torch.rand(2, 2100, 5) * 4 + 1
    pred.requires_grad_()
    for name in rotloss.reference.__all__:
        arguments = {"nms": (pred[:50], target[:50, 0], 0.3), "polar_radii": (pred, 9), "box_iou": (pred, target[:3])}
        ours, twin = (getattr(lib, name)(*arguments.get(name, (pred, target))) for lib in (rotloss, rotloss.reference))
        torch.testing.assert_close(ours, twin, atol=1e-4, rtol=1e-4)
        if name != "nms":
            grads = [torch.autograd.grad(x.sum(), pred) for x in (ours, twin)]
            torch.testing.assert_close(*grads, atol=1e-3, rtol=1e-3)
    print(f"ok on torch {torch.__version__}, {backends.cpu}, CUDA {backends.cuda_version}")


if __name__ == "__main__":
    main()
