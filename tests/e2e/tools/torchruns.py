"""What the tests of `howdah torchrun` share."""

import json
import re

import pytest
from support import ROOT

EXAMPLE = ROOT / "examples" / "torch_ddp.py"
SHOW = """
import json, os, sys
sys.stdout.write(json.dumps(dict(os.environ, ARGV=sys.argv[1:])) + "\\n")  # whole, in one write
"""
PLACE = ["RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "GROUP_RANK", "GROUP_WORLD_SIZE"]
with_torch = pytest.mark.micromamba("PyTorch")


def seen(output):
    """Each process's variables, by rank."""
    found = [json.loads(line[line.index("{") :]) for line in output.splitlines()]
    return sorted(found, key=lambda variables: int(variables["RANK"]))


def places(output, names=PLACE):
    return [" ".join(variables[name] for name in names) for variables in seen(output)]


def digests(output):
    return re.findall(r"weights (\w+)", output)
