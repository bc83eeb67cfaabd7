"""What the tests of the Slurm engine share."""

from support import wait_for

SAVES = """
    trap 'echo "$HOWDAH_ATTEMPT" >> "$HOWDAH_CHECKPOINT_DIR/$HOWDAH_INDEX"; echo saved; exit 0' TERM
    sleep 600 & echo "up $HOWDAH_ATTEMPT"; wait
"""


def sh(script, *flags):
    return ["run", "--on", "slurm", "--framework", "none", *flags, "--", "sh", "-c", script]


def lines(output):
    """By process."""
    return dict(line[1:].split("] ", 1) for line in output.splitlines())


def until(stream, words):
    """Reads up to the first line that has the words."""
    for line in stream:
        if words in line:
            return line
    raise AssertionError(f"no line has {words!r}")


def started(howdah, script, *flags):
    """The client and the job's id, once both tasks have printed a line."""
    client = howdah.start(*sh(script, "-n", 2, *flags))
    for _ in range(2):
        assert client.stdout.readline(), client.stderr.read()
    return client, howdah.show()["application"]


def assert_nothing_is_left(howdah, slurm):
    wait_for(lambda: not howdah.processes(), 60)
    assert not list(slurm.disk.iterdir())
    assert not list(howdah.store.glob("runs/*/slurm/cargo"))
