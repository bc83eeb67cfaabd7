"""A script that saves on a signal gets to save, on every engine."""

import contextlib
import signal

import psutil
import pytest
from engines import on_every_engine
from support import wait_for

SAVES_ON_TERM = """
    import multiprocessing, signal, sys, time

    if __name__ == "__main__":
        loader = multiprocessing.get_context(sys.argv[1]).Process(target=time.sleep, args=[600])
        loader.start()
        asked = []
        signal.signal(signal.SIGTERM, lambda *_: asked.append(1))
        print("up", flush=True)
        while not asked:
            time.sleep(0.01)
        time.sleep(0.5)
        print("saved" if loader.is_alive() else "lost its loader", flush=True)
        import os; os._exit(0)
"""
WRAPPERS = {
    "none": "exec python train.py fork",
    "spawn": "exec python train.py spawn",
    "shell": "python train.py fork; echo after",
    "trap": "trap 'echo trapped' TERM; python train.py fork",
    "tee": "python train.py fork | tee copy",
    "slow filter": "python train.py fork | while read line; do sleep 0.3; echo $line; done",
    "python": "exec python wrapper.py",
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_stop_reaches_the_script_first_and_its_helpers_later(howdah, wrapper):
    howdah.write("train.py", SAVES_ON_TERM)
    howdah.write(
        "wrapper.py",
        """
        import signal, subprocess, sys
        signal.signal(signal.SIGTERM, lambda *_: None)
        subprocess.run([sys.executable, "train.py", "fork"])
        """,
    )
    client = howdah.start("run", "--grace", "10m", "--", "sh", "-c", WRAPPERS[wrapper])
    assert client.stdout.readline() == "[worker-0] up\n"
    howdah("stop", "last", timeout=60)  # so the loader did not wait for the end of the grace time
    assert "[worker-0] saved\n" in client.communicate()[0]
    wait_for(lambda: not howdah.processes())


def test_a_child_gets_its_sigterm_before_the_grace_time_ends(howdah):
    howdah.write(
        "train.py",
        """
        import signal, subprocess
        signal.signal(signal.SIGTERM, lambda *_: None)
        subprocess.run(["sh", "-c", "trap 'echo told; exit' TERM; sleep 600 & echo up; wait"])
        """,
    )
    client = howdah.start("run", "--grace", "3s", "train.py")
    assert client.stdout.readline() == "[worker-0] up\n"
    howdah("stop", "last")
    assert client.communicate()[0] == "[worker-0] told\n"


@pytest.mark.micromamba("PyTorch")
@pytest.mark.unsanitized
def test_a_data_loader_outlives_the_save(howdah, engine):
    howdah.write(
        "train.py",
        """
        import signal, time, torch
        asked = []
        signal.signal(signal.SIGTERM, lambda *_: asked.append(1))
        for step, batch in enumerate(torch.utils.data.DataLoader(range(10**6), num_workers=1)):
            if step == 0:
                print("up")
            time.sleep(0.2)
            if asked:
                time.sleep(0.5)
                print("saved")
                break
        """,
    )
    client = howdah.start("run", *engine.flags("torch"), "train.py")
    assert client.stdout.readline() == "[worker-0] up\n"
    howdah("stop", "last")
    assert client.communicate()[0] == "[worker-0] saved\n"


def handling(howdah, engine):
    script = """
        for name in USR1 USR2; do trap "echo $name" $name; done
        sleep 600 & echo up; while kill -0 $!; do wait; done
    """
    flags = [*engine.flags(), "--framework", "none", "--env", "TEST_MARK", "-n", 2]
    client = howdah.start("run", *flags, "--", "sh", "-c", script)
    assert both(client) == "up"
    return client


def both(client):
    first, second = sorted(client.stdout.readline().split() for _ in range(2))
    assert (first[0], second[0], first[1]) == ("[worker-0]", "[worker-1]", second[1])
    return first[1]


@on_every_engine
def test_user_signals_to_the_client_are_passed_on(howdah, engine):
    client = handling(howdah, engine)
    for number in (signal.SIGUSR1, signal.SIGUSR2, signal.SIGUSR1):
        client.send_signal(number)
        assert f"SIG{both(client)}" == number.name
    assert howdah.json("stop", "last")["attempts"] == 1
    assert client.communicate()[0] == ""


def test_a_user_signal_to_all_of_howdah_reaches_each_task_once(howdah, engine):
    client = handling(howdah, engine)
    run = howdah.show()["id"]
    for process in psutil.process_iter(["name", "cmdline"]):
        if process.info["name"].startswith("howdah-") and run in str(process.info["cmdline"]):
            with contextlib.suppress(psutil.NoSuchProcess):  # a helper that has done its job
                process.send_signal(signal.SIGUSR1)
    assert both(client) == "USR1"
    assert howdah.json("stop", "last")["status"] == "stopped"
    assert client.communicate()[0] == ""


def test_a_user_signal_ends_no_script_that_lacks_a_handler(howdah):
    client = howdah.start("run", "--", "sh", "-c", "echo up; until [ -e go ]; do sleep 0.05; done")
    assert client.stdout.readline()
    client.send_signal(signal.SIGUSR1)
    assert any("no handler for SIGUSR1" in line for line in client.stderr)
    howdah.write("go", "")
    assert client.wait(60) == 0
