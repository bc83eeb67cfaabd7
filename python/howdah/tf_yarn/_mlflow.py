"""Sends a run's metrics and logs to MLflow, if the user has set a tracking URI."""

from __future__ import annotations

import os
import re
import sys
import warnings
from datetime import timedelta
from typing import Any

from howdah._run import Run
from howdah.tf_yarn.metrics import metrics_of


def _mlflow() -> Any:
    is_wanted = "mlflow" in sys.modules or "MLFLOW_TRACKING_URI" in os.environ
    if not is_wanted or is_refused():
        return None
    try:
        import mlflow
    except ImportError:
        return None
    return mlflow if mlflow.tracking.is_tracking_uri_set() else None


def is_refused() -> bool:
    return os.environ.get("TF_YARN_USE_MLFLOW") == "False"


def task_variables() -> dict[str, str]:
    """Lets tasks log to the caller's MLflow run, which is started if there is none. The program
    then exports to that run, and makes none of its own."""
    if not (mlflow := _mlflow()):
        return {}
    active = mlflow.active_run() or mlflow.start_run()
    return {"MLFLOW_RUN_ID": active.info.run_id, "MLFLOW_TRACKING_URI": mlflow.get_tracking_uri()}


def _numbers_of(run: Run) -> dict[str, float]:
    values: dict[str, Any] = run.metrics()
    if run.status() == "succeeded":
        metrics = metrics_of(run)
        values["total_training_duration"] = metrics.total_training_duration
        values["total_eval_duration"] = metrics.total_eval_duration
        for name in ("container_duration", "train_eval_time_per_node"):
            for key, time in getattr(metrics, name).items():
                values[f"{name}_{key.type}_{key.id}"] = time
    return {
        re.sub(r"[^\w. /-]", "_", name): (
            value.total_seconds() if isinstance(value, timedelta) else float(value)
        )
        for name, value in values.items()
        if isinstance(value, (int, float, timedelta)) or value in ("NaN", "Infinity", "-Infinity")
    }


def log_run(run: Run) -> None:
    if not (mlflow := _mlflow()):
        return
    try:
        mlflow.set_tags({"howdah.run": run.id, "howdah.status": run.status()})
        exported = mlflow.get_run(mlflow.active_run().info.run_id).data
        numbers = _numbers_of(run)
        if exported.tags.get("howdah.run_id") == run.id:
            reported = run.metrics().keys() & exported.metrics.keys()  # and sent over time
            numbers = {name: numbers[name] for name in numbers.keys() - reported}
        mlflow.log_metrics(numbers)
        for task in run.summary()["tasks"]:
            mlflow.log_text(run.logs(task["name"], raw=True), f"logs/{task['name']}.log")
    except Exception as error:  # the training is done, and its record has all of this
        warnings.warn(f"run {run.id} could not be logged to MLflow: {error}", stacklevel=3)
