"""Score DOTA Task 1 files against labels, by the official protocol.

python examples/evaluate.py --detections detections --labels DOTA/val/labelTxt --json ap.json --plot pr.png
"""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path

from bwpdet.datasets import read_ground_truth
from bwpdet.errors import exit_on_error
from bwpdet.labels import parse_lines
from bwpdet.metrics import precision_recall, summarize
from bwpdet.plots import plot_precision_recall
from bwpdet.task1 import read_task1


@exit_on_error()
def main(argv: Sequence[str] | None = None) -> None:
    """Print AP50 and AP75 for each class, and their means."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--detections", type=Path, required=True, metavar="DIR", help="Task1_<class>.txt files")
    parser.add_argument(
        "--labels", type=Path, required=True, metavar="DIR", help="DOTA label files, or a dataset split"
    )
    parser.add_argument("--image-set", type=Path, metavar="FILE", help="score only these images, such as RUN/val.txt")
    parser.add_argument("--area", action="store_true", help="area under the curve in place of the 11-point mean")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the scores")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="write the precision-recall curves, such as pr.png")
    args = parser.parse_args(argv)

    detections, labels = read_task1(args.detections), read_ground_truth(args.labels)
    if args.image_set:
        names = set(parse_lines(args.image_set, lambda line: [line]))
        if unknown := names - labels.keys():
            raise ValueError(f"{args.image_set} lists {len(unknown)} images without labels, such as {min(unknown)!r}")
        labels = {name: objects for name, objects in labels.items() if name in names}
        detections = {name: found.within(names) for name, found in detections.items()}
    curves = precision_recall(detections, labels)
    summary = summarize(curves, area=args.area)

    print(
        f"{len(labels)} images, {sum(map(len, labels.values()))} objects: "
        f"{sum(objects.difficult.sum() for objects in labels.values())} difficult, "
        f"{sum(objects.zero_area.sum() for objects in labels.values())} zero-area (these cannot be matched)"
    )
    print("  AP50    AP75  class")
    means = {"ap50": summary["map50"], "ap75": summary["map75"]}
    for name, scores in [*summary["classes"].items(), ("mean of the classes with ground truth", means)]:
        print(*("     -" if score is None else f"{score:.4f}" for score in scores.values()), name, sep="  ")
    for path in filter(None, (args.json, args.plot)):
        path.parent.mkdir(parents=True, exist_ok=True)
    if args.json:
        args.json.write_text(json.dumps(summary, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
    if args.plot:
        plot_precision_recall(args.plot, curves)


if __name__ == "__main__":
    main()
