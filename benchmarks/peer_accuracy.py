"""Counts wrong IoUs, for rotloss and for the other libraries that are installed.

    python -m benchmarks.peer_accuracy

Every library gets the same float32 boxes in its own format, and is judged on the numbers that it was given.
"""

import argparse
import contextlib
from collections.abc import Callable

import torch
from torch import Tensor

import rotloss
from benchmarks import families, shapely_oracle

TOLERANCE = 1e-3


def contenders() -> dict[str, tuple[str, Callable[[Tensor, Tensor], float]]]:
    """Each one's box format, and its IoU of two (1, 5) tensors."""
    found: dict[str, tuple[str, Callable[[Tensor, Tensor], float]]] = {}
    found["rotloss"] = "rotloss", lambda a, b: rotloss.box_iou(a, b).item()
    with contextlib.suppress(ImportError):
        from torchvision.ops import box_iou

        found["torchvision"] = "torchvision_cxcywhr", lambda a, b: box_iou(a, b, fmt="cxcywhr").item()
    with contextlib.suppress(ImportError):
        from powerboxes import rotated_iou_distance as distance

        found["powerboxes"] = "opencv", lambda a, b: 1 - distance(a.double().numpy(), b.double().numpy()).item()
    return found


def count_wrong(pairs: Tensor, box_format: str, iou: Callable[[Tensor, Tensor], float]) -> int:
    given = rotloss.box_convert(pairs, "rotloss", box_format).float()
    meant = rotloss.box_convert(given.double(), box_format, "rotloss").tolist()
    errors = [
        shapely_oracle.iou_error(iou(x[:1], x[1:]), a, b, TOLERANCE) for x, (a, b) in zip(given, meant, strict=True)
    ]
    return sum(not error <= TOLERANCE for error in errors)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--pairs", type=int, default=2000, help="for each family")
    args = parser.parse_args()
    libraries = contenders()
    draws = torch.rand(args.pairs, families.PARAMETERS, generator=torch.Generator().manual_seed(0)).tolist()
    print(f"| Wrong of {args.pairs:,} | {' | '.join(libraries)} |\n|---|" + "--:|" * len(libraries))
    for family, aspect in [*((name, 20) for name in families.FAMILIES), ("nearly parallel", 1000)]:
        pairs = torch.tensor([families.pair(family, u, aspect) for u in draws], dtype=torch.float64)
        counts = [str(count_wrong(pairs, *library)) for library in libraries.values()]
        print(f"| {family}{'' if aspect == 20 else f', aspect ratio to {aspect}'} | {' | '.join(counts)} |")


if __name__ == "__main__":
    main()
