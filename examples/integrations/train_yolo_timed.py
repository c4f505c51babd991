"""Train as train_yolo.py does, or with the stock loss, and report the CPU time of the box loss and the assigner.

    PYTHONPATH=examples python examples/integrations/train_yolo_timed.py stock model=yolo26n-obb.yaml data=...

It runs on one CPU thread. Ultralytics is licensed under the AGPL-3.0.
"""

import argparse
from collections import defaultdict
from time import thread_time

import torch
from torch import Tensor, nn
from ultralytics.cfg import parse_key_value_pair
from ultralytics.models.yolo.obb import OBBTrainer

from integrations.train_yolo import LOSSES, Recipe, RotlossTrainer, branches


class Stopwatch:
    """Adds up the CPU time of the training steps' parts. Validation is left out."""

    def __init__(self, trainer: OBBTrainer) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self.started: dict[str, float] = {}
        self.steps = 0
        trainer.add_callback("on_train_start", self.attach)
        trainer.add_callback("on_train_batch_start", self.start_step)
        trainer.add_callback("on_train_batch_end", lambda _: self.stop("whole step"))

    def start(self, part: str) -> None:
        self.started[part] = thread_time()

    def stop(self, part: str) -> None:
        self.seconds[part] += thread_time() - self.started[part]

    def start_step(self, _: OBBTrainer) -> None:
        self.steps += 1
        self.start("whole step")

    def attach(self, trainer: OBBTrainer) -> None:
        torch.set_num_threads(1)
        model = trainer.model
        model.criterion = getattr(model, "criterion", None) or model.init_criterion()
        for branch in branches(model.criterion):
            for part, module in (("assigner", branch.assigner), ("box loss, forward", branch.bbox_loss)):
                module.register_forward_pre_hook(lambda *_, part=part: self.start(part))
                module.register_forward_hook(lambda *_, part=part: self.stop(part))
            branch.bbox_loss.register_forward_hook(self.time_backward)

    def time_backward(self, _: nn.Module, inputs: tuple[Tensor, ...], losses: tuple[Tensor, Tensor]) -> None:
        """Within the model's backward pass it cannot be told apart, so it runs once more by itself."""
        sides, boxes = inputs[:2]
        self.start("box loss, backward")
        torch.autograd.grad(losses[0], boxes, retain_graph=True)
        torch.autograd.grad(losses[1], sides, retain_graph=True)
        self.stop("box loss, backward")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("loss", choices=("stock", *LOSSES))
    parser.add_argument("--stock-assigner", action="store_true", help="keep ProbIoU there")
    parser.add_argument("settings", nargs="+", metavar="KEY=VALUE", help="Ultralytics' training settings")
    args = parser.parse_intermixed_args()
    settings = dict(map(parse_key_value_pair, args.settings), device="cpu")
    if args.loss == "stock":
        trainer = OBBTrainer(overrides=settings)
    else:
        trainer = RotlossTrainer(overrides=settings)
        trainer.recipe = Recipe(args.loss, exact_assigner=not args.stock_assigner)
    stopwatch = Stopwatch(trainer)
    trainer.train()
    print(f"CPU time per training step, mean of {stopwatch.steps}:")
    for part, seconds in stopwatch.seconds.items():
        print(f"  {part:20}{1000 * seconds / stopwatch.steps:8.2f} ms")


if __name__ == "__main__":
    main()
