"""Run what remains of the study of fusion, and print its tables.

    python -m benchmarks.detector_study                                  the published scores
    python -m benchmarks.detector_study --data DATA --scores new.jsonl   measure them again

DATA holds hrsc/train, hrsc/val and nwpu, each with images/ and labelTxt/, and dota/labelTxt.
A stopped study goes on when the command is given again, BWP-Det from its last epoch, and a YOLO from its first.
Several commands can share the work.

--paper tests the BWP-Det paper's claims instead. Its ResNeXt-50 needs DATA/nwpu_vhr10 as downloaded.
"""

import argparse
from fnmatch import fnmatchcase
from pathlib import Path

import benchmarks.offline  # noqa: F401

from bwpdet.cli import exit_on_error
from bwpdet.train.distributed import choose_device

from benchmarks.detector_study import paper, plan, results, tables
from benchmarks.detector_study.execute import execute
from benchmarks.detector_study.workshop import Workshop


@exit_on_error()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, help="without it, nothing is measured")
    parser.add_argument("--paper", action="store_true", help="ResNeXt-50, and SmoothL1 with and without JIoU")
    parser.add_argument("--only", default="*", metavar="PATTERN", help="names to measure, such as 'yolo*' or 'resnext'")
    parser.add_argument("--scores", type=Path, default=results.PUBLISHED, help="default: the published file")
    parser.add_argument("--work", type=Path, default=Path("runs/detector-study"), help="default: %(default)s")
    parser.add_argument("--device", help="default: cuda if there is a GPU, else cpu")
    parser.add_argument("--workers", type=int, default=3, help="data-loading processes for a GPU (default: 3)")
    args = parser.parse_args()
    subjects = paper.SUBJECTS if args.paper else plan.SUBJECTS
    names = [subject.name for subject in subjects]
    chosen = [subject for subject in subjects if fnmatchcase(subject.name, args.only)]
    if not chosen:
        parser.error(f"--only {args.only} matches none of {', '.join(names)}")
    if args.data:
        device = choose_device(args.device)
        workers = 0 if device.type == "cpu" else args.workers
        execute(chosen, Workshop(args.data, args.work.absolute(), device, workers), args.scores)
    done = results.read(args.scores)
    for title, table in (paper if args.paper else tables).tables(done).items():
        print(f"\n{title}\n\n{table}")
    print(f"\n{len({name for name, _ in done} & set(names))} of {len(names)} are measured")


if __name__ == "__main__":
    main()
