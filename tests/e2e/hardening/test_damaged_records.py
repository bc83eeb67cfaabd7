"""Seeded damage to each file of a record. A reader may refuse it, but never crashes or hangs."""

import json
import random

ODD_VALUES = [None, True, -1, 2**62, 1e300, "", "x" * 300, [], [None], {}, {"": {}}]
READERS = [["show"], ["logs"], ["ls", "--sort", "loss"], ["rerun", "--dry-run", "last"]]
TASK = """
    echo out; printf 'a\\rb\\n' >&2
    echo '{"metrics": {"loss": 0.5}, "step": 1, "params": {"a": 1}}' >> $HOWDAH_REPORT
    exit 3
"""


def with_odd_value(dice, value):
    if not isinstance(value, dict | list) or not value or dice.random() < 0.1:
        return dice.choice(ODD_VALUES)
    key = dice.choice(list(value) if isinstance(value, dict) else range(len(value)))
    value[key] = with_odd_value(dice, value[key])
    return value


def damaged(dice, name, sound):
    if name.endswith((".json", ".jsonl")) and dice.random() < 0.8:
        parts = sound.splitlines() if name.endswith("l") else [sound]
        at = dice.randrange(len(parts))
        parts[at] = json.dumps(with_odd_value(dice, json.loads(parts[at]))).encode()
        return b"\n".join(parts) + b"\n"
    at = dice.randrange(len(sound))
    return (
        sound[:at]
        + dice.choice([b"", b"\0", b"-", b"9" * 20, b"\n"])
        + sound[at + dice.randrange(9) :]
    )


def test_readers_bear_it(howdah, pytestconfig):
    howdah("run", "-n", 2, "--restarts", 1, "--param", "lr=0.1", "sh", "-c", TASK, status=3)
    files = {path: path.read_bytes() for path in howdah.store.glob("runs/*/**/*") if path.is_file()}
    read = [path for path in sorted(files) if files[path] and ".std" not in path.name]
    for seed in range(1000 if pytestconfig.getoption("full") else 40):
        dice = random.Random(seed)
        victim = dice.choice(read + [path for path in read if path.name == "run.json"] * 4)
        for path, sound in files.items():
            path.write_bytes(damaged(dice, path.name, sound) if path == victim else sound)
        for words in READERS:
            done = howdah(*words, status=None, timeout=30, errors="replace")
            assert done.returncode in (0, 2, 125), f"seed {seed}, {victim.name}, {done}"
