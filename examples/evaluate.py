"""Score DOTA Task 1 files against labels, by the official protocol.

python examples/evaluate.py --detections detections --labels DOTA/val --json ap.json --plot pr.png
"""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path

from bwpdet.datasets import SPLITS, Dataset
from bwpdet.datasets.dota import VERSIONS
from bwpdet.errors import exit_on_error, some
from bwpdet.matching import align_classes, align_images, check_finished
from bwpdet.metrics import MEANS, precision_recall, summarize
from bwpdet.task1 import read_task1


@exit_on_error()
def main(argv: Sequence[str] | None = None) -> None:
    """Print AP50, AP75 and AP50-95 for each class, and their means."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--detections", type=Path, required=True, metavar="DIR", help="Task1_<class>.txt files")
    parser.add_argument("--labels", type=Path, required=True, help="a dataset, one of its splits, or DOTA label files")
    parser.add_argument("--split", choices=SPLITS, help="of a dataset that has several (default: val)")
    parser.add_argument("--dota-version", choices=VERSIONS, help="labels and protocol (default: the earliest found)")
    parser.add_argument("--image-set", type=Path, metavar="FILE", help="score only these images, such as RUN/val.txt")
    parser.add_argument("--area", action="store_true", help="area under the curve in place of the 11-point mean")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the scores")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="write the precision-recall curves, such as pr.png")
    args = parser.parse_args(argv)

    split = Dataset(args.labels, args.dota_version, with_images=False).held_out(args.split)
    print(split.describe())
    scenes, unknown = split.listed_in(args.image_set) if args.image_set else (split.scenes, [])
    if unknown:
        raise ValueError(f"{args.image_set} lists {len(unknown)} images without labels: {some(unknown)}")
    labelled, labels = split.images, {scene.name: scene.labels for scene in scenes}
    check_finished(args.detections, labelled, labels)
    detections = align_images(read_task1(args.detections), labelled, labels if args.image_set else None)
    curves = precision_recall(align_classes(detections, labels), labels)
    summary = summarize(curves, area=args.area)

    difficult = sum(int(objects.difficult.sum()) for objects in labels.values())
    print(f"scored: {len(labels)} images, {sum(map(len, labels.values()))} objects, {difficult} ignored as difficult")
    print("   AP50     AP75  AP50-95  class")
    means = {key: summary[mean] for key, mean in MEANS.items()}
    for name, scores in [*summary["classes"].items(), ("mean of the classes with ground truth", means)]:
        print(*("      -" if score is None else f"{score:7.4f}" for score in scores.values()), name, sep="  ")
    if args.json:
        args.json.parent.mkdir(parents=True, exist_ok=True)
        args.json.write_text(json.dumps(summary, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
    if args.plot:
        from bwpdet.plots import plot_precision_recall  # matplotlib takes as long to import as the scoring to run

        args.plot.parent.mkdir(parents=True, exist_ok=True)
        plot_precision_recall(args.plot, curves)


if __name__ == "__main__":
    main()
