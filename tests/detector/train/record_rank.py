"""`bwpdet train`, with each process saving what it saw and what it ended with."""

import sys

import torch
from bwpdet.cli import main
from bwpdet.model.loss import JointLoss
from bwpdet.train import loop

has_objects = []


class RecordingLoss(JointLoss):
    def __call__(self, logits, codes, targets, *counts):
        has_objects.append(len(targets.cells) > 0)
        return super().__call__(logits, codes, targets, *counts)


def recording_fit(run, team, workers, fit=loop.fit):
    fit(run, team, workers)
    torch.save({"has_objects": has_objects, "model": run.checkpoint.model}, f"rank{team.rank}.pt")


if __name__ == "__main__":
    loop.JointLoss, loop.fit = RecordingLoss, recording_fit
    main(["train", *sys.argv[1:]])
