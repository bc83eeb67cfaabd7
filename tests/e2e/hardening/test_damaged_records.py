"""Seeded damage to each file of a record. A reader may refuse it, but never crashes or hangs."""

from damage import damaged, seeds

READERS = [["show"], ["logs"], ["ls", "--sort", "loss"], ["rerun", "--dry-run", "last"]]
TASK = """
    echo out; printf 'a\\rb\\n' >&2
    echo '{"metrics": {"loss": 0.5}, "step": 1, "params": {"a": 1}}' >> $HOWDAH_REPORT
    exit 3
"""


def test_readers_bear_it(howdah, pytestconfig):
    howdah("run", "-n", 2, "--restarts", 1, "--param", "lr=0.1", "sh", "-c", TASK, status=3)
    files = {path: path.read_bytes() for path in howdah.store.glob("runs/*/**/*") if path.is_file()}
    read = [path for path in sorted(files) if files[path] and ".std" not in path.name]
    for dice in seeds(pytestconfig, 40):
        victim = dice.choice(read + [path for path in read if path.name == "run.json"] * 4)
        for path, sound in files.items():
            path.write_bytes(damaged(dice, sound) if path == victim else sound)
        for words in READERS:
            done = howdah(*words, status=None, timeout=30, errors="replace")
            assert done.returncode in (0, 2, 125), f"{victim.name}, {done}"
