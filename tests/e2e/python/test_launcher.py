"""cluster-pack's skein_launcher, and the Client that it takes."""

import functools
import logging
import os
import signal
import sys
import time

import pytest
from howdah.cluster_pack import filesystem, skein, yarn_launcher
from support import wait_for


@pytest.fixture
def client(hdfs, on):
    with skein.Client(on=on["on"]) as made:
        yield made


def test_a_module_runs_with_its_files_variables_and_hook(howdah, client):
    script = "import os, sys; print(__name__, sys.argv[1:], os.environ['A'], os.environ['B'])"
    module = howdah.write("../elsewhere/greet.py", script)
    app = yarn_launcher.submit(
        client,
        "greet",
        ["a b", 1],
        memory="512 MiB",
        num_containers=2,
        env_vars={"A": "$x"},
        additional_files=[str(module)],
        pre_script_hook="export B=from-$HOWDAH_INDEX",
    )
    assert yarn_launcher.wait_for_finished(client, app, poll_every_secs=1) is True
    assert yarn_launcher.get_application_logs(client, app) == {
        f"worker-{i}": f"__main__ ['a b', '1'] $x from-{i}\n" for i in range(2)
    }
    assert client.application_report(app)[2:4] == ("finished", "succeeded")


@pytest.mark.parametrize("end", ["returns", "raises", "crashes", "is stopped"])
def test_the_log_hook_runs_however_a_function_ends(client, hdfs, end):
    def work(how):
        logging.info("it %s", how)
        if how == "raises":
            raise KeyError("no such user")
        if how == "crashes":
            os.kill(os.getpid(), signal.SIGKILL)
        print("waiting", file=sys.stderr)
        time.sleep(250 * (how == "is stopped"))

    hook = functools.partial(yarn_launcher.upload_logs_to_hdfs, hdfs / "job.log")
    app = yarn_launcher.submit_func(client, work, [end], memory="512 MiB", process_logs=hook)
    if end == "is stopped":
        wait_for(lambda: "waiting" in client.run(app).logs(), 200)
        client.kill_application(app)
    assert yarn_launcher.wait_for_finished(client, app) is (end == "returns")
    fs, path = filesystem.resolve_filesystem_and_path(hdfs / "job.log")
    log = fs.cat_file(path).decode()
    assert f"INFO:root:it {end}" in log and ("KeyError: 'no such user'" in log) == (end == "raises")
    assert ("SIGKILL" in client.application_report(app).diagnostics) == (end == "crashes")
