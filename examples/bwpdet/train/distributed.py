"""Where and how training runs: the device, its precision, and the processes that `torchrun` started."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, cast

import torch
import torch.distributed as dist
from torch import Tensor


def choose_device(name: str | torch.device | None) -> torch.device:
    """The named device or, by default, this process's GPU if there is one."""
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
        if device.type == "cuda":
            device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", device.index or 0)))
            torch.cuda.set_device(device)
        torch.empty(0, device=device)
    except (RuntimeError, AssertionError, AttributeError) as error:  # torch's choice varies with how it was built
        raise ValueError(f"--device {name} cannot be used: {error}") from error
    return device


def half_precision(device: torch.device) -> torch.dtype | None:
    """The 16-bit type that `device` computes natively, if any. An emulated one would be slower than float32."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported():  # the one test that torch 2.6 has too
        return torch.bfloat16
    return None


@dataclass(frozen=True)
class Team:
    """This process's place among those that train together."""

    device: torch.device
    rank: int = 0
    size: int = 1

    def mean(self, values: Tensor) -> Tensor:
        """Average a tensor over the processes."""
        values = values.detach().to(self.device, copy=True)
        if self.size > 1:
            dist.all_reduce(values)
        return values / self.size

    def lead[T](self, job: Callable[[], T]) -> T:
        """Run `job` in the first process while the others wait, and give them all its result or its error."""
        try:
            outcome: list[Any] = [job() if self.rank == 0 else None]
        except (ValueError, OSError) as error:
            outcome = [error]
        if self.size > 1:
            dist.broadcast_object_list(outcome, 0)
        if isinstance(outcome[0], (ValueError, OSError)):
            raise SystemExit(1) if self.rank else outcome[0]  # the first process gives the message
        return cast(T, outcome[0])


@contextmanager
def join_team(device: torch.device) -> Iterator[Team]:
    """Join the other processes under `torchrun`, or work alone."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Team(device)
        return
    # The others wait while the first process decodes the dataset, which for DOTA outlasts the default timeout.
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=timedelta(hours=2))
    try:
        yield Team(device, dist.get_rank(), dist.get_world_size())
    finally:
        dist.destroy_process_group()
