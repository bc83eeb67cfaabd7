"""A script that is plainly for another framework."""

import pytest
from training import EXAMPLES

MIRRORED = "strategy = tf.distribute.MultiWorkerMirroredStrategy()"


def warnings(howdah, *args):
    return howdah("run", "--dry-run", "-n", 2, *args).stderr


@pytest.mark.parametrize(
    "example, framework",
    [
        ("torch_ddp.py", "torch"),
        ("tensorflow_mirrored.py", "tensorflow"),
        ("tensorflow_ps.py", "tensorflow"),
        ("estimator_ps.py", "tensorflow"),
        ("jax_regression.py", "jax"),
        ("xgboost_digits.py", "xgboost"),
        ("xgboost_rabit.py", "dmlc"),
        ("mxnet_ps.py", "dmlc"),
        ("horovod_keras.py", "horovod"),
        ("horovod_torch.py", "mpi"),
        ("mpi_regression.py", "mpi"),
    ],
)
def test_each_example_is_known_and_is_left_alone_under_its_own(howdah, example, framework):
    wrong = ["--framework", "jax"] if framework == "torch" else []
    suggested = warnings(howdah, *wrong, EXAMPLES / example).split("did you mean --framework ")[1]
    assert framework in suggested.rstrip("?\n").split(" or ")
    assert warnings(howdah, "--framework", framework, EXAMPLES / example) == ""


def test_the_script_is_found_behind_python_and_the_run_goes_on(howdah):
    howdah.write("train.py", f"if False:\r\n    {MIRRORED}\r\nprint('ran')")
    done = howdah("run", "-n", 2, "python", "-u", "train.py")
    assert (
        "train.py has `MultiWorkerMirroredStrategy`, but the framework is torch; "
        "did you mean --framework tensorflow?" in done.stderr
    )
    assert done.stdout.count("ran") == 2


@pytest.mark.parametrize(
    "script, flags",
    [
        (f"pass  # {MIRRORED}", []),
        (f"import torch.distributed\n{MIRRORED}", []),
        ("import tensorflow", []),
        (MIRRORED, ["--framework", "none"]),
        (MIRRORED, ["-n", 1]),
    ],
)
def test_nothing_is_said_unless_it_is_plain(howdah, script, flags):
    howdah.write("train.py", script)
    assert warnings(howdah, *flags, "train.py") == ""
