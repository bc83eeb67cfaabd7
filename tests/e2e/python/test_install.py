"""pip install, from a wheel and from a git URL. Each compiles the program."""

import os
import shutil
import subprocess
import sys

import pytest
from support import ROOT, tools

pytestmark = [pytest.mark.full, pytest.mark.unsanitized, pytest.mark.timeout(1800)]


@pytest.fixture
def repository(tmp_path):
    """The working tree as it is, committed or not."""
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    copy = tmp_path / "repository"
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0"):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    for words in (["init", "-q"], ["add", "-A"], [*identity, "commit", "-qm", "Copy"]):
        subprocess.run(["git", *words], cwd=copy, check=True)
    return copy


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_command_and_the_package_run_the_demo(howdah, repository, tmp_path, source):
    venv = tmp_path / "venv"
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    pip = [venv / "bin/pip", "-q", "--disable-pip-version-check"]
    # Optimising would only take longer.
    quick = os.environ | {"CMAKE_ARGS": "-DCMAKE_C_FLAGS_RELEASE=-O0"}
    target = f"git+file://{repository}"
    if source == "wheel":
        subprocess.run(
            [*pip, "wheel", "--no-deps", "-w", tmp_path, repository], env=quick, check=True
        )
        [target] = tmp_path.glob("howdah-*-py3-none-linux_*.whl")
    subprocess.run([*pip, "install", target], env=quick, check=True)
    for name in ("xgboost_digits.py", "xgboost_digits.yaml"):
        shutil.copy(repository / "examples" / name, howdah.cwd)
    shutil.rmtree(repository)

    xgboost = tools("xgboost") / "bin/python"
    howdah.program = venv / "bin/howdah"
    demo = howdah.json("run", "-f", "xgboost_digits.yaml", "--python", xgboost)
    assert demo["status"] == "succeeded" and demo["metrics"]

    howdah.write("task.py", "import howdah, sys; howdah.report(prefix=sys.prefix)")
    shipped = howdah.json("run", "--pyenv", venv, "task.py")
    assert shipped["metrics"]["prefix"].startswith(str(howdah.cache))

    script = f"""
import howdah, importlib.resources
run = howdah.submit("xgboost_digits.py", n=4, framework="xgboost", python="{xgboost}")
assert run.wait() == "succeeded" and run.metrics().keys() == {set(demo["metrics"])}
assert howdah.run(lambda: howdah.context().rank, n=2, ship=True) == [0, 1]
assert (importlib.resources.files("howdah") / "py.typed").is_file()
"""
    howdah.program = venv / "bin/python"
    howdah("-c", script)
