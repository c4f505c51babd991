import doctest
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import bwpdet
import pytest
import torch
from bwpdet.config import Config, make_config
from bwpdet.data.synthetic import write_scenes
from bwpdet.train.checkpoint import Checkpoint
from bwpdet.train.loop import learning_rate_factor
from bwpdet.train.run import start_run
from tiny_runs import ENVIRONMENT, evaluate, notices_the_centre, predict, train

TINY = ["--scenes", "8", "--size", "64", "--batch-size", "4", "--epochs", "4", "--device", "cpu"]


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    """As in the subprocesses, whose results are compared bit for bit."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    train([*TINY, "--out", str(folder)])
    return folder


def history(folder):
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]


def assert_same_weights(first, second):
    torch.testing.assert_close(*(Checkpoint.load(f / "last.pt").model for f in (first, second)), rtol=0, atol=0)


def test_defaults_on_a_dataset_are_the_papers():
    config = make_config({"data": "DOTA"})
    assert (config.backbone, config.size, config.lr, config.batch_size) == ("resnext50", 608, 1.25e-4, 16)
    assert (config.box_loss, config.box_loss_weight, config.scales, config.overlap) == ("jiou", 5, [0.5, 1], 0.25)
    assert [learning_rate_factor(step, 100) for step in (0, 50, 100)] == pytest.approx([0.2, 0.5, 0])


def test_new_runs_have_the_centre_term_and_the_papers_jiou_is_one_option_away(run):
    assert notices_the_centre(Checkpoint.load(run / "last.pt").config)
    assert notices_the_centre(make_config({"data": "DOTA", "box_loss": "jiou"}))
    for options in ({"mode": "log"}, {"n": 720}):
        assert notices_the_centre(make_config({"box_loss_options": options}))
        assert not notices_the_centre(make_config({"box_loss_options": options | {"center_weight": 0}}))
    base = Config(box_loss_options={"center_weight": 0})
    assert make_config({"box_loss_options": {"n": 90}}, base).box_loss_options == {"center_weight": 0, "n": 90}
    assert make_config({"box_loss": "diou"}, base).box_loss_options == {}


def test_run_folder(run):
    assert {path.name for path in run.glob("[!.]*")} == {"last.pt", "metrics.jsonl", "curves.png", "val.txt", "scenes"}
    assert [row["epoch"] for row in history(run)] == [1, 2, 3, 4]
    stored = torch.load(run / "last.pt", weights_only=True)
    assert (stored["format_version"], stored["classes"], stored["config"]["size"]) == (3, ["boat", "roof"], 64)


@pytest.mark.slow
def test_it_learns_and_the_commands_agree_with_validation(tmp_path, monkeypatch):
    folder, found = tmp_path / "runs/demo", tmp_path / "found"
    train(["--scenes", "64", "--size", "96", "--batch-size", "4", "--epochs", "10", "--out", str(folder)])
    predict(["--checkpoint", f"{folder}/last.pt", "--images", f"{folder}/scenes/val/images", "--out", str(found)])
    evaluate(["--detections", str(found), "--labels", f"{folder}/scenes/val", "--json", f"{found}/ap.json"])
    score = history(folder)[-1]["map50"]
    assert score > 0.4
    assert json.loads((found / "ap.json").read_text())["map50"] == pytest.approx(score, abs=0.01)
    assert len(list(found.glob("pictures/*.jpg"))) == 16
    monkeypatch.chdir(tmp_path)
    assert doctest.testfile(str(Path(__file__).parents[3] / "docs/bwp-det.md"), False, encoding="utf-8") == (0, 4)

    for path in folder.glob("scenes/*/labelTxt/*"):
        path.write_text(path.read_text().replace("roof", "barn"))
    train(["--data", folder / "scenes", "--weights", folder, "--epochs", "3", "--out", tmp_path / "tuned"])
    assert min(scores["ap50"] for scores in history(tmp_path / "tuned")[-1]["classes"].values()) > 0.3


@pytest.mark.slow
def test_killed_run_resumes_to_the_same_result(run, tmp_path):
    command = [sys.executable, "-m", "bwpdet", "train", *TINY, "--out", str(tmp_path)]
    with subprocess.Popen(command, env=ENVIRONMENT) as process:
        while process.poll() is None and not (tmp_path / "metrics.jsonl").exists():
            time.sleep(0.005)
        process.kill()
    assert 0 < len(Checkpoint.load(tmp_path / "last.pt").history) < 4
    train(["--resume", str(tmp_path), "--device", "cpu", "--workers", "1"])
    assert_same_weights(run, tmp_path)
    assert [row["loss"] for row in history(tmp_path)] == [row["loss"] for row in history(run)]


def test_new_run_never_overwrites(run, tmp_path, monkeypatch):
    before = (run / "last.pt").read_bytes()
    with pytest.raises(SystemExit, match="will not be overwritten"):
        train([*TINY, "--out", str(run)])
    assert (run / "last.pt").read_bytes() == before
    monkeypatch.chdir(tmp_path)
    with start_run(make_config({"scenes": 1}), None) as first, start_run(make_config({"scenes": 1}), None) as second:
        assert [first.folder, second.folder] == [Path("runs/train-1"), Path("runs/train-2")]


def test_resume_refuses_a_changed_image(run, tmp_path):
    images = shutil.copytree(run, tmp_path / "copy") / "scenes/train/images"
    shutil.copy(images / "0001.png", images / "0000.png")
    with pytest.raises(SystemExit, match=r"training images have changed .*: train/images/0000\.png"):
        train(["--resume", tmp_path / "copy"])


@pytest.mark.parametrize("horizontal", [False, True])
def test_fine_tuning_keeps_all_that_fits_the_new_labels(run, tmp_path, capsys, horizontal):
    data = shutil.copytree(run / "scenes/train", tmp_path / "data")
    for path in data.glob("labelTxt/*"):
        corners = "5 5 30 5 30 20 5 20" if horizontal else "5 5 30 8 29 20 4 17"
        path.write_text("".join(f"{corners} {name}\n" for name in ("barn", "car", "roof")))
    base, options = Checkpoint.load(run), {"weights": str(run), "data": str(data), "lr": 1e-4}
    with start_run(make_config(options, base.config), tmp_path / "tuned") as tuned:
        config, weights = tuned.checkpoint.config, tuned.checkpoint.network().state_dict()
    assert (config.backbone, config.size, config.tile, config.lr) == ("resnet18", 64, 128, 1e-4)
    assert (tuned.checkpoint.history, tuned.checkpoint.optimizer) == ([], {})
    for name, trained in base.model.items():
        if name.startswith("heat_head.output"):
            assert torch.equal(weights[name][2], trained[1])
        else:
            assert torch.equal(weights[name], trained[:4] if horizontal and "box_head.output" in name else trained)
    assert weights["heat_head.output.bias"][:2].sigmoid().tolist() == pytest.approx([0.01, 0.01])
    assert "these weights were trained on 2 validation images" in capsys.readouterr().out
    with pytest.raises(ValueError, match="--neck must be idb-wmconv"):
        make_config(options | {"neck": "idb"}, base.config)


def test_resume_refuses_changed_labels(run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "copy")
    (copy / "scenes/train/labelTxt/0000.txt").write_text("")
    with pytest.raises(SystemExit, match="have changed"):
        train(["--resume", str(copy)])


def test_non_finite_loss_leaves_the_last_good_checkpoint(tmp_path):
    with pytest.raises(SystemExit, match=r"the loss is (nan|inf).*last good state, after epoch 0"):
        train([*TINY, "--lr", "1e38", "--out", str(tmp_path)])
    assert all(tensor.isfinite().all() for tensor in Checkpoint.load(tmp_path / "last.pt").model.values())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--size", "100"], "--size must be a multiple of 32"),
        (["--lr", "nan"], "--lr must be positive"),
        (["--box-loss-options", '{"tau": 1}'], "does not suit jiou"),
        (["--data", "nowhere"], "nowhere is not a folder"),
        (["--bands", "1", "2"], "--bands must be one or three"),
        (["--stretch", "5", "5"], "--stretch must be a lower and a higher"),
        (["--weights", "nowhere"], "No such file.*nowhere"),
        (["--device", "abacus"], "--device abacus"),
    ],
)
def test_bad_options_leave_no_run(tmp_path, options, message):
    with pytest.raises(SystemExit, match=message):
        train([*options, "--out", str(tmp_path)])
    assert not any(tmp_path.iterdir())


def test_horizontal_labels_turn_the_angle_off(tmp_path):
    write_scenes(tmp_path / "data", 2, 0)
    for path in tmp_path.glob("data/*/labelTxt/*"):
        path.write_text("5 5 30 5 30 20 5 20 tank\n")
    with start_run(
        Config(data=str(tmp_path / "data"), backbone="resnet18", pretrained=False), tmp_path / "run"
    ) as started:
        config = started.checkpoint.config
    assert (config.angle, config.tile) == ("none", 128)


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
@pytest.mark.slow
def test_two_ranks_one_without_objects(tmp_path):
    write_scenes(tmp_path / "data", 2, 0)
    (tmp_path / "data/train/labelTxt/0000.txt").write_text("")
    options = [
        "--data",
        f"{tmp_path}/data",
        "--backbone",
        "resnet18",
        "--no-pretrained",
        "--size",
        "64",
        "--scales",
        "1",
    ]
    options += ["--batch-size", "2", "--epochs", "2", "--device", "cpu", "--out", f"{tmp_path}/run"]
    launch = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    command = [sys.executable, *launch, "--local-addr=127.0.0.1", Path(__file__).with_name("record_rank.py"), *options]
    subprocess.run(command, env=ENVIRONMENT | {"GLOO_SOCKET_IFNAME": "lo"}, cwd=tmp_path, check=True, timeout=600)

    first, second = (torch.load(tmp_path / f"rank{rank}.pt") for rank in range(2))
    assert [sorted(pair) for pair in zip(first["has_objects"], second["has_objects"], strict=True)] == [
        [False, True]
    ] * 2
    torch.testing.assert_close(first["model"], second["model"], rtol=0, atol=0)
    torch.testing.assert_close(first["model"], Checkpoint.load(tmp_path / "run/last.pt").model, rtol=0, atol=0)
    assert all(row["box"] > 0 for row in history(tmp_path / "run"))


@pytest.mark.gpu
def test_a_run_on_a_gpu_predicts_alike_on_the_cpu(tmp_path):
    train([*TINY, "--device", "cuda", "--workers", "0", "--out", tmp_path])
    assert history(tmp_path)[-1]["loss"] < history(tmp_path)[0]["loss"]
    image = tmp_path / "scenes/val/images/0000.png"
    best = [bwpdet.load(tmp_path, device=device, score=0)(image).scores[0] for device in ("cpu", "cuda")]
    torch.testing.assert_close(*best, atol=0.01, rtol=0)
