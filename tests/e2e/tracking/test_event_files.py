"""Scalars that unchanged scripts log for TensorBoard, a Trainer or Lightning."""

import json
import re
import shutil
from pathlib import Path

import pytest
from boards import WRITER, Browser, url_in
from engines import on_every_engine
from servers import needs_s3, place_on
from support import ROOT, tools, wait_for

with_torch = pytest.mark.micromamba("PyTorch")

# What PyTorch's SummaryWriter writes with. It starts far sooner than PyTorch.
LOG = """
    import os, sys, time
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.summary.writer.event_file_writer import EventFileWriter

    def log(writer, step, **values):
        event = Event(wall_time=time.time(), step=step)
        for tag, value in values.items():
            event.summary.value.add(tag=tag, simple_value=value)
        writer.add_event(event)
        writer.flush()
"""


@pytest.fixture
def python():
    return tools("torch") / "bin/python"


def curves(howdah):
    """{metric: {line: [(step, value), ...]}}, as the web page has them for the last run."""
    howdah("share", "-o", "run.html")
    data = re.search(r'id="shared">(.*?)</script>', (howdah.cwd / "run.html").read_text())[1]
    return {
        plot["name"]: {one["name"]: [(p[2], p[1]) for p in one["points"]] for one in plot["lines"]}
        for plot in json.loads(data)["answers"]["metrics"]["plots"]
    }


@with_torch
@on_every_engine
@pytest.mark.usefixtures("beside_the_nodes")
def test_a_default_summary_writer_is_followed_and_shown(howdah, engine, python):
    howdah.write(
        "train.py",
        """
        import os, subprocess, time
        from torch.utils.tensorboard import SummaryWriter

        writer = SummaryWriter()
        writer.add_text("note", "words")
        writer.add_scalar("train/loss", 0.3, 1)
        go = [os.environ["HOWDAH_PROGRAM"], "fs", "stat", os.environ["HOWDAH_RUN_DIR"] + "/go"]
        while subprocess.run(go, capture_output=True).returncode:
            time.sleep(0.3)
        writer.add_scalar("train/loss", 0.1, 2, new_style=True)
        writer.close()
        """,
    )
    flags = engine.flags("torch") if engine.cluster else ["--python", python]
    run = howdah.start("run", *flags, "--tensorboard", "train.py")
    browser = Browser(url_in(run.stderr))
    wait_for(lambda: howdah.show()["metrics"] == {"train/loss": 0.3}, 120)
    (name,) = wait_for(browser.scalars, 120)
    assert re.fullmatch(r"runs/\w{3}\d\d_.*:train/loss", name)
    howdah("fs", "mkdir", f"{howdah.show()['dir']}/go")
    assert run.wait(120) == 0
    assert (howdah.show()["metrics"], howdah.show()["warnings"]) == ({"train/loss": 0.1}, [])
    assert curves(howdah) == {"train/loss": {"worker-0": [(1, 0.3), (2, 0.1)]}}
    if engine.cluster:
        board = howdah.start("board", "--python", python)
        assert len(wait_for(Browser(board.stdout.readline().strip()).scalars, 120)[name]) == 2


@with_torch
def test_trials_in_one_folder_each_get_their_own_values_even_from_deleted_files(howdah, python):
    script = """
    import shutil, tempfile
    x = float(sys.argv[1])
    log(EventFileWriter("runs/shared"), 1, shared=x)
    with tempfile.TemporaryDirectory() as folder:
        log(EventFileWriter(folder), 5, **{"eval/loss": (x - 2) ** 2})
    """
    howdah.write("train.py", LOG + script)
    search = ["--vary", "x=1,2,4", "--parallel", 2, "--minimize", "eval/loss"]
    howdah("sweep", *search, "--python", python, "train.py", "{x}")
    run = howdah.show()
    expected = [{"shared": x, "eval/loss": (x - 2) ** 2} for x in (1, 2, 4)]
    assert [trial["metrics"] for trial in run["trials"]] == expected
    copies = Path(run["sweep"]["best"]["dir"]).glob("runs/shared/*tfevents*")
    assert [
        copy.read_bytes() == (howdah.cwd / "runs/shared" / copy.name).read_bytes()
        for copy in copies
    ] == [True]


@with_torch
def test_each_name_has_one_source(howdah, python):
    script = """
    validation, train = EventFileWriter("logs/validation"), EventFileWriter("logs/train")
    log(train, 1, loss=3, accuracy=0.5, hp_metric=-1, norm=float("inf"))
    log(validation, 1, loss=4)
    log(EventFileWriter("logs/train"), 2, loss=2)
    log(EventFileWriter(os.environ["HOWDAH_LOGDIR"]), 1, direct=1)
    with open(os.environ["HOWDAH_REPORT"], "a") as report:
        report.write('{"metrics": {"accuracy": 75}, "step": 1}\\n')
    log(train, 2, accuracy=0.75)
    """
    howdah.write("train.py", LOG + script)
    run = howdah.json("run", "--python", python, "train.py")
    last = {"loss": 2, "validation/loss": 4, "accuracy": 75, "direct": 1, "norm": "Infinity"}
    assert run["metrics"] == last
    found = curves(howdah)
    assert (found["accuracy"], found["loss"]) == (
        {"worker-0": [(1, 75)]},
        {"worker-0": [(1, 3), (2, 2)]},
    )
    assert len(list(Path(run["dir"]).glob("logdir/**/*tfevents*"))) == 4


@with_torch
def test_any_writer_can_name_its_file_and_damage_gets_one_warning(howdah, python):
    script = """
    write("runs", "loss", 1, 0.5)
    write("runs", "x" * (2 << 20), 1, 0.5)
    write("runs", "loss", 2, 0.25)
    (name,) = os.listdir("runs")
    open(f"runs/{name}", "ab").write(bytes(100))
    write("runs", "loss", 3, 0.125)
    os.rename(f"runs/{name}", "runs/events.out.tfevents.1")
    os.mkfifo("runs/pipe")
    """
    howdah.write("write.py", WRITER + script)
    announce = """for name in events.out.tfevents.1 pipe absent; do
        echo "{\\"event_file\\": \\"$PWD/runs/$name\\"}" >> $HOWDAH_REPORT; done"""
    run = howdah.json("run", "sh", "-c", f"{python} -I write.py; {announce}")
    assert run["metrics"] == {"loss": 0.25}
    (warning,) = run["warnings"]
    assert "runs/events.out.tfevents.1 is damaged at byte" in warning
    name = "runs/events.out.tfevents.1"
    assert Path(run["dir"], "logdir", name).read_bytes() == (howdah.cwd / name).read_bytes()


@needs_s3
@pytest.mark.full
def test_events_that_go_to_an_object_store_are_followed(howdah, python):
    # This environment has s3fs, and the other lends it TensorBoard.
    (packages,) = tools("torch").glob("lib/python3.1?/site-packages")
    place = place_on(howdah, "s3")
    script = f"""
    writer = EventFileWriter("{place}/logs/a")
    log(writer, 1, loss=2)
    writer.close()
    """
    howdah.write("train.py", f"    import sys; sys.path.append({str(packages)!r}){LOG}{script}")
    run = howdah.json("run", "--python", tools("keep") / "bin/python", "train.py")
    assert (
        run["metrics"] == {"loss": 2} and "tfevents" in howdah("fs", "ls", place / "logs/a").stdout
    )
    assert list(Path(run["dir"]).glob("logdir/logs/a/*tfevents*"))


@pytest.mark.full
def test_a_sweep_minimizes_the_loss_of_an_unchanged_trainer(howdah, engine):
    shutil.copy(ROOT / "examples/huggingface_trainer.py", howdah.cwd)
    search = ["--vary", "report_to=none,tensorboard", "--minimize", "eval/loss"]
    words = ["huggingface_trainer.py", "--max_steps", 20, "--logging_steps", 10]
    words += ["--report_to", "{report_to}", "--output_dir", "{report_to}"]
    howdah("sweep", *engine.flags("trainers"), *search, *words, timeout=400)
    run = howdah.show()
    for trial in run["trials"]:
        printed = re.search(
            r"held-out loss (\S+)", howdah("logs", "last", f"trial-{trial['trial']}").stdout
        )
        assert trial["value"] == pytest.approx(float(printed[1]), abs=1e-5)
    assert run["trials"][0]["metrics"].keys() == run["trials"][1]["metrics"].keys()
    steps = {
        name: [step for step, _ in line] for name, line in curves(howdah)["train/loss"].items()
    }
    assert steps == {"trial-0": [10, 20], "trial-1": [10, 20]}
    assert "runs" in howdah("fs", "ls", f"{run['trials'][1]['dir']}/tensorboard").stdout


@pytest.mark.full
@pytest.mark.parametrize("logger", ["True", "L.pytorch.loggers.CSVLogger('logs')"])
def test_lightning_reports_what_it_logs_from_its_first_rank(howdah, logger):
    script = (ROOT / "examples/lightning_trainer.py").read_text()
    howdah.write("train.py", script.replace("max_epochs=8", f"max_epochs=3, logger={logger}"))
    output = howdah(
        "run", "-n", 2, "--python", tools("trainers") / "bin/python", "train.py", timeout=400
    )
    (line,) = curves(howdah)["val_loss"].values()
    assert [step for step, _ in line] == [9, 19, 29]
    best = float(re.search(r"held-out loss (\S+)", output.stdout)[1])
    assert min(value for _, value in line) == pytest.approx(best, abs=1e-5)


@pytest.mark.full
def test_tensorflows_writers_are_followed(howdah):
    howdah.write(
        "train.py",
        """
        import json
        import numpy as np
        import tensorflow as tf

        model = tf.keras.Sequential([tf.keras.layers.Dense(1)])
        model.compile("sgd", "mse")
        x = np.linspace(0, 1, 32).reshape(-1, 1)
        callbacks = [tf.keras.callbacks.TensorBoard("logs")]
        fitted = model.fit(x, x, epochs=3, validation_data=(x, -x), callbacks=callbacks, verbose=0)
        json.dump(fitted.history, open("history.json", "w"))
        with tf.Graph().as_default(), tf.compat.v1.summary.FileWriter("old") as writer:
            writer.add_summary(tf.compat.v1.Summary(value=[{"tag": "old", "simple_value": 7}]), 1)
        """,
    )
    run = howdah.json("run", "--python", tools("tensorflow-estimator") / "bin/python", "train.py")
    history = json.loads((howdah.cwd / "history.json").read_text())
    found = [run["metrics"][name] for name in ("epoch_loss", "validation/epoch_loss", "old")]
    assert found == pytest.approx([history["loss"][-1], history["val_loss"][-1], 7])
    (copy,) = Path(run["dir"]).glob("logdir/logs/validation/*tfevents*")
    assert copy.read_bytes() == (howdah.cwd / "logs/validation" / copy.name).read_bytes()
