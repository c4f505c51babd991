import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from tiny_runs import ENVIRONMENT

ROOT = Path(__file__).parents[2]
BOX = "0 0 10 0 10 10 0 10"


def run(*arguments, cwd):
    return subprocess.run([sys.executable, *arguments], cwd=cwd, env=ENVIRONMENT, capture_output=True, text=True)


def without(*modules):
    return "-c", f"import sys; sys.modules.update(dict.fromkeys({modules})); from bwpdet.cli import main; main()"


def test_every_folder_is_packaged():
    packages = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    folders = {path.parent.relative_to(ROOT / "examples") for path in ROOT.glob("examples/bwpdet/**/*.py")}
    assert {".".join(folder.parts) for folder in folders} == {name for name in packages if name.startswith("bwpdet")}


@pytest.mark.parametrize("name", ["train", "predict", "evaluate"])
def test_the_scripts_are_the_subcommands(tmp_path, name):
    assert run(ROOT / f"examples/{name}.py", "--help", cwd=tmp_path).stdout.startswith(f"usage: bwpdet {name} ")


def test_a_missing_extra_is_one_line(tmp_path):
    done = run(*without("shapely"), "evaluate", "--detections=a", "--labels=b", cwd=tmp_path)
    assert done.stderr == 'error: shapely is missing; in the rotloss folder, run pip install ".[examples]"\n'


def test_evaluate_imports_nothing_slow(tree):
    root = tree({"labelTxt/a.txt": f"{BOX} ship 0", "found/Task1_ship.txt": f"a 0.9 {BOX}"})
    done = run(
        *without("torch", "cv2", "rasterio", "matplotlib"), "evaluate", "--detections=found", "--labels=.", cwd=root
    )
    assert " 1.0000  ship" in done.stdout, done.stderr
