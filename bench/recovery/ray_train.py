"""Runs a script in two workers of Ray Train, which restarts them when one dies.

ray_train.py SCRIPT
"""

import os
import runpy
import sys
import tempfile
from pathlib import Path

folder = tempfile.mkdtemp(dir=os.environ["HOWDAH_CHECKPOINT_DIR"])
# Without this file Ray asks the clouds' metadata services where it is, even if it reports no usage.
Path(folder, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
os.environ.update(HOME=folder, RAY_USAGE_STATS_ENABLED="0", RAY_DEDUP_LOGS="0")
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # which makes loopback the node's address

# ruff: noqa: E402
import ray
from ray.train import FailureConfig, RunConfig, ScalingConfig
from ray.train.torch import TorchTrainer

script = os.path.abspath(sys.argv[1])


def train() -> None:
    sys.argv = [script]
    runpy.run_path(script, run_name="__main__")


# For a TPU it would ask a metadata service too.
ray.init("local", num_cpus=4, num_gpus=0, resources={"TPU": 0}, include_dashboard=False)
TorchTrainer(
    train,
    scaling_config=ScalingConfig(num_workers=2),
    run_config=RunConfig(storage_path=folder, failure_config=FailureConfig(max_failures=100)),
).fit()
