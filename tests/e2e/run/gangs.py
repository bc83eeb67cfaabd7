"""What the tests of running gangs share."""

import json
import re

from support import wait_for


def sh(script):
    return ["--", "sh", "-c", script]


def lines_by_tag(text):
    found = {}
    for line in text.splitlines():
        if not line.startswith("howdah: "):
            tag, rest = re.fullmatch(r"\[([^\]]+)\] (.*)", line).groups()
            found.setdefault(tag, []).append(rest)
    return found


def variables(howdah, *args, **options):
    """Each process's environment, by its tag."""
    script = "import json, os; print(json.dumps(dict(os.environ)))"
    output = howdah("run", *args, "python", "-c", script, **options).stdout
    return {tag: json.loads(line) for tag, (line,) in lines_by_tag(output).items()}


def read_lines(process, count):
    lines = [process.stdout.readline() for _ in range(count)]
    assert all(lines), process.stderr.read()
    return lines


def the(howdah, name):
    (process,) = wait_for(lambda: howdah.processes(name))
    return process


def events(howdah, run="last"):
    path = howdah.store / "runs" / howdah.show(run)["id"] / "events.jsonl"
    return [json.loads(line) for line in path.read_text().splitlines()]


def statuses(summary):
    return {task["name"]: task["status"] for task in summary["tasks"]}
