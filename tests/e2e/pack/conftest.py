import shutil
import subprocess

import pytest
from packing import greeter_wheel, make_venv


@pytest.fixture(autouse=True)
def _free_the_disk(tmp_path):
    """Environments are large, and pytest would keep those of its last three runs."""
    yield
    subprocess.run(["chmod", "-R", "u+w", tmp_path], check=False)
    for path in tmp_path.iterdir():
        if path.is_dir() and path.name != "sanitizer":
            shutil.rmtree(path, ignore_errors=True)


@pytest.fixture
def venv(tmp_path):
    """A venv with one package, greeter, whose script `greet` prints a word and sys.prefix."""
    return make_venv(tmp_path / "venv", greeter_wheel(tmp_path / "wheels"))
