"""train.py, with each process saving what it saw and what it ended with."""

import torch
import train
from bwpdet.training import Trainer

has_objects = []


class RecordingTrainer(Trainer):
    def train_step(self, batch, lr):
        has_objects.append(len(batch[1].cells) > 0)
        return super().train_step(batch, lr)

    def fit(self):
        super().fit()
        torch.save({"has_objects": has_objects, "model": self.model.state_dict()}, f"rank{self.team.rank}.pt")


if __name__ == "__main__":
    train.Trainer = RecordingTrainer
    train.main()
