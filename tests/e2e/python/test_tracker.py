"""DMLC's tracker.submit, with a real old XGBoost."""

import shutil
import socket

import howdah as api
import pytest
from howdah.dmlc_tracker import tracker
from support import ROOT, tools, wait_for


@pytest.mark.full
@pytest.mark.unsanitized
def test_workers_that_the_caller_starts_train_together(howdah, on, capsys):
    shutil.copy(ROOT / "examples/xgboost_rabit.py", howdah.cwd)
    runs = []

    def launch(workers, servers, variables):
        assert (workers, servers, variables["DMLC_NUM_SERVER"]) == (3, 0, 0)
        options = on | {"pyenv": tools("xgboost-rabit"), "framework": "none", "env": variables}
        runs.append(api.submit("xgboost_rabit.py", n=workers, **options))

    tracker.submit(3, 0, launch, hostIP="127.0.0.1")
    assert "all-rmse" in capsys.readouterr().out
    assert runs[0].result() == [pytest.approx([1, 2, 3], abs=0.01)] * 3


def test_with_servers_the_command_runs_here_as_the_scheduler(howdah, adopt):
    given = {}
    command = "echo $DMLC_ROLE $DMLC_NUM_SERVER $DMLC_PS_ROOT_URI:$DMLC_PS_ROOT_PORT > said"

    def launch(workers, servers, variables):
        given.update(variables)
        socket.create_server(("127.0.0.1", variables["DMLC_PS_ROOT_PORT"])).close()

    tracker.submit(2, 1, launch, "127.0.0.1", command)
    said = (howdah.cwd / "said").read_text()
    assert said == f"scheduler 1 127.0.0.1:{given['DMLC_PS_ROOT_PORT']}\n"
    with pytest.raises(api.Error, match="scheduler ended with status 3"):
        tracker.submit(2, 1, launch, "127.0.0.1", "exit 3")


def test_a_mistake_or_a_failed_launch_leaves_nothing_running(howdah, adopt):
    for servers in (0, 1):
        with pytest.raises(ZeroDivisionError):
            tracker.submit(2, servers, lambda *_: 1 / 0, "127.0.0.1", "sleep 600")
    with pytest.raises(api.UsageError, match="no interface has the address"):
        tracker.submit(2, 0, print, hostIP="not an address")
    with pytest.raises(api.UsageError, match="the number of workers"):
        tracker.submit(0, 0, print, hostIP="127.0.0.1")
    with pytest.raises(api.UsageError, match="need a scheduler"):
        tracker.submit(2, 1, print, hostIP="127.0.0.1")
    wait_for(lambda: not howdah.processes())
