"""How long a stop waits for a rank that failed only because its peer did."""

import pytest

# Rank 1 dies once rank 0 has raised. A finalizer stands for an interpreter that is slow to end.
SCRIPT = """
import atexit, os, signal, time
if os.environ["RANK"] == "1":
    while not os.path.exists("raised"):
        time.sleep(0.01)
    os.kill(os.getpid(), signal.SIGKILL)
class Slow:
    def __del__(self, sleep=time.sleep, write=os.write):
        sleep({seconds})
        write(1, b"finalized\\n")
def save():
    open("raised", "w").close()
    time.sleep(0.3)
    print("saved")
slow = Slow()
atexit.register(save)
signal.signal(signal.SIGTERM, lambda *_: print("handled"))
{ending}
"""
LOST_PEER = "raise RuntimeError('[gloo/transport/tcp/pair.cc:547] Connection closed by peer')"


def run(howdah, seconds, ending):
    howdah.write("train.py", SCRIPT.format(seconds=seconds, ending=ending))
    flags = ["-n", 2, "--grace", "1h", "--env", "PYTHONUNBUFFERED="]
    return howdah("run", *flags, "train.py", status=None).stdout


def test_it_waits_for_the_exit_handlers_and_no_longer(howdah):
    assert run(howdah, 600, LOST_PEER) == "[worker-0] saved\n"
    assert howdah.show()["cause"]["message"] == "worker-1 was killed by SIGKILL"
    events = howdah("logs", "--file", "events.jsonl").stdout
    assert '"status":143' not in events and events.count('"event":"exited"') == 2


def test_a_file_that_was_never_closed_gets_its_last_bytes(howdah):
    run(howdah, 0.5, f"log = open('losses.csv', 'w')\nlog.write('0.25')\n{LOST_PEER}")
    assert (howdah.cwd / "losses.csv").read_text() == "0.25"


@pytest.mark.parametrize(
    "ending",
    ["raise ValueError('bad batch')", f"os.system('sleep 600 &')\n{LOST_PEER}"],
    ids=["a fault of its own", "a descendant"],
)
def test_any_other_exit_runs_its_finalizers(howdah, ending):
    assert "finalized" in run(howdah, 0.5, ending)
