"""The training loop, which `bwpdet train --data DOTA` runs with the paper's recipe. Read `fit` from top to bottom."""

import json
import math
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
from bwpdet.config import make_config
from bwpdet.evaluate.ap import MEANS, precision_recall, summarize
from bwpdet.evaluate.plots import plot_history
from bwpdet.files import write_lines
from bwpdet.model.coding import Targets
from bwpdet.model.loss import TERMS, JointLoss
from bwpdet.model.network import Network
from bwpdet.predict.predictor import Predictor, group_by_class
from bwpdet.train.checkpoint import CHECKPOINT_NAME, Checkpoint
from bwpdet.train.distributed import Team, choose_device, half_precision, join_team
from bwpdet.train.run import CACHE, CURVES, METRICS, Run, resume_run, start_run
from bwpdet.train.samples import TileDataset, cache_scenes, collate
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader
from tqdm import tqdm

_MAX_GRADIENT_NORM = 10.0
_DIVERGED = "{}. {} holds the last good state, after epoch {}. Try a lower --lr or --no-amp"


def train(out: Path | None, resume: Path | None, device: str | None, workers: int | None, **options: Any) -> None:
    """`bwpdet train`. `options` are fields of `Config`."""
    if resume and (options or out):
        raise ValueError("--resume continues with the run's own options; only --device and --workers can be given")
    config = make_config(options, Checkpoint.load(Path(options["weights"])).config if "weights" in options else None)
    with join_team(choose_device(device)) as team, ExitStack() as held:
        run = team.lead(lambda: held.enter_context(resume_run(resume) if resume else start_run(config, out)))
        fit(run, team, workers)
        team.lead(lambda: print(f"checkpoint, metrics and curves are in {run.folder}"))


def fit(run: Run, team: Team, workers: int | None = None) -> None:
    """Train a run's remaining epochs. Each depends on the last checkpoint and the seed, and on nothing else."""
    state, config, device = run.checkpoint, run.checkpoint.config, team.device
    if config.batch_size % team.size:
        raise ValueError(f"--batch-size {config.batch_size} cannot be shared equally by {team.size} processes")
    torch.backends.cudnn.deterministic = True
    workers = (0 if device.type == "cpu" else 4) if workers is None else workers

    # The data
    team.lead(lambda: cache_scenes(run.train, config.zooms, state.rendering, run.folder / CACHE))
    tiles = TileDataset(run.train, state.classes, config, run.folder / CACHE)

    # The model
    network = state.network().to(device)
    forward = DistributedDataParallel(network) if team.size > 1 else network
    loss = JointLoss(config)
    half = half_precision(device) if config.amp else None
    scaler = torch.amp.GradScaler(device.type, enabled=half == torch.float16)
    optimizer = torch.optim.Adam(network.parameters(), config.lr, fused=True)
    if state.optimizer:
        optimizer.load_state_dict(state.optimizer)
    if state.scaler:
        scaler.load_state_dict(state.scaler)

    # The loop
    hidden = team.rank > 0 or None  # None: unless on a terminal
    for epoch in range(len(state.history), config.epochs):
        started, cpu_started, title = time.perf_counter(), time.process_time(), f"epoch {epoch + 1}/{config.epochs}"
        keys, total = list(tiles.batches(epoch, team.rank, team.size)), torch.zeros(len(TERMS))
        pinned = device.type == "cuda"
        loader = DataLoader(tiles, batch_sampler=keys, collate_fn=collate, num_workers=workers, pin_memory=pinned)
        network.train()
        for step, (images, targets) in enumerate(bar := tqdm(loader, title, leave=False, disable=hidden)):
            # Dividing by the mean count makes the averaged gradient that of one large batch, however objects spread.
            counts = team.mean(torch.tensor([(targets.heat == 1).count_nonzero(), len(targets.cells)]).float())
            objects, cells = counts.clamp(min=1 / team.size).tolist()
            with torch.autocast(device.type, half, enabled=half is not None):
                logits, codes = forward(images.to(device, non_blocking=True))
            targets = Targets(*(part.to(device, non_blocking=True) for part in targets))
            terms = loss(logits, codes, targets, objects, cells)

            optimizer.zero_grad()
            scaler.scale(terms.sum()).backward()
            scaler.unscale_(optimizer)
            torch.nn.utils.clip_grad_norm_(network.parameters(), _MAX_GRADIENT_NORM)
            factor = learning_rate_factor(epoch * len(keys) + step, config.epochs * len(keys))
            optimizer.param_groups[0]["lr"] = config.lr * factor
            scaler.step(optimizer)
            scaler.update()

            total += team.mean(terms).cpu()
            if not total.isfinite().all():
                raise FloatingPointError(_DIVERGED.format(f"the loss is {total.sum()} in {title}", run.folder, epoch))
            bar.set_postfix(loss=f"{total.sum() / (step + 1):.3f}", refresh=False)

        if not all(tensor.isfinite().all() for tensor in network.state_dict().values()):
            raise FloatingPointError(_DIVERGED.format(f"the weights are not finite in {title}", run.folder, epoch))
        row: dict[str, Any] = {"epoch": epoch + 1, "loss": total.sum().item() / len(keys)}
        row |= zip(TERMS, (total / len(keys)).tolist(), strict=True)
        if (epoch + 1) % config.val_every == 0 or epoch + 1 == config.epochs:
            row |= validate(network, run, team)
        row |= {"seconds": time.perf_counter() - started, "cpu_seconds": time.process_time() - cpu_started}
        state.history.append(row)
        state.model, state.optimizer, state.scaler = network.state_dict(), optimizer.state_dict(), scaler.state_dict()
        team.lead(lambda: _save_epoch(run))
    team.lead(lambda: _write_metrics(run))  # even if the run was killed just after its last checkpoint


def learning_rate_factor(step: int, total: int) -> float:
    """Cosine decay, after a linear warm-up over 5% of the steps, and at most 500."""
    warm_up = min(math.ceil(total / 20), 500)
    return min((step + 1) / warm_up, 1) * (1 + math.cos(math.pi * step / total)) / 2


def validate(network: Network, run: Run, team: Team) -> dict[str, Any]:
    """Score the validation scenes as `bwpdet predict` and `evaluate` would, a share of them in each process."""
    state, own = run.checkpoint, {}
    if team.size > 1:  # each process has batch statistics of its own, and the first one's are saved
        for buffer in network.buffers():
            torch.distributed.broadcast(buffer, 0)
    detect = Predictor(network.eval(), state.config, team.device, rendering=state.rendering)
    for scene in tqdm(run.val[team.rank :: team.size], "validating", leave=False, disable=team.rank > 0 or None):
        try:
            own[scene.name] = detect(scene.image)
        except (ValueError, OSError) as error:  # it was sound when the run began
            tqdm.write(f"left out of this validation: {error}")
    shares = [own] * team.size
    if team.size > 1:
        torch.distributed.all_gather_object(shares, own)
    found = {name: objects for share in shares for name, objects in share.items()}
    labels = {scene.name: scene.labels for scene in run.val if scene.name in found}
    return team.lead(lambda: summarize(precision_recall(group_by_class(found, state.classes), labels))) if found else {}


def _save_epoch(run: Run) -> None:
    run.checkpoint.save(run.folder / CHECKPOINT_NAME)
    row, epochs = run.checkpoint.history[-1], run.checkpoint.config.epochs
    shown = [f"{key} {row[key]:.4f}" for key in ("loss", *TERMS, *MEANS.values()) if row.get(key) is not None]
    print(f"epoch {row['epoch']}/{epochs}", *shown, f"{row['seconds']:.0f} s", sep="  ", flush=True)
    _write_metrics(run, plot="map50" in row and row["epoch"] < epochs)


def _write_metrics(run: Run, plot: bool = True) -> None:
    write_lines(run.folder / METRICS, map(json.dumps, run.checkpoint.history))
    if plot:
        plot_history(run.folder / CURVES, run.checkpoint.history, TERMS)
