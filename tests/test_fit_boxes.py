import sys

import pytest

from examples import fit_boxes


def run(monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["fit_boxes.py", *map(str, arguments)])
    fit_boxes.main()


def test_every_loss_fits_the_generated_boxes(monkeypatch, capsys, tmp_path):
    run(monkeypatch, "--out", tmp_path / "fit.png")
    rows = dict(line.split()[:2] for line in capsys.readouterr().out.splitlines()[2:-1])
    assert float(rows.pop("start")) < 0.6
    assert list(rows) == list(fit_boxes.LOSSES)
    assert min(map(float, rows.values())) > 0.95
    assert (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")


def test_label_files(monkeypatch, capsys, tmp_path):
    labels = tmp_path / "labels.txt"
    labels.write_text("gsd:1\n0 0 9 1 8 5 0 4 ship 0\n1 1 1 1 1 5 1 5 ship 0\n")
    run(monkeypatch, labels, "--out", tmp_path / "fit.png", "--steps", 3)
    assert "left out 1 of 2 boxes" in capsys.readouterr().out
    for text, message in [("", "has no box"), ("1 2 3 ship", "labels.txt, line 1")]:
        labels.write_text(text)
        with pytest.raises(SystemExit, match=message):
            run(monkeypatch, labels)
