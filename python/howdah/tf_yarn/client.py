"""run_on_yarn: tf-yarn's arguments as a job."""

from __future__ import annotations

import importlib
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from howdah import _job
from howdah._errors import RunFailed, UsageError
from howdah._run import Run
from howdah.cluster_pack._installed import editable_files
from howdah.cluster_pack.skein.client import Client, acl_options
from howdah.cluster_pack.skein.model import ACLs
from howdah.tf_yarn import mlflow, task
from howdah.tf_yarn.metrics import Metrics, metrics_of
from howdah.tf_yarn.topologies import ALL_TASK_TYPES, NodeLabel, TaskSpec, single_server_topology

_DEFAULT_MODULE = "howdah.tf_yarn.tensorflow.tasks.independent_workers_task"
_HOROVOD_MODULE = "howdah.tf_yarn.tensorflow.tasks.gloo_allred_task"
_EVALUATOR_MODULE = "howdah.tf_yarn.tensorflow.tasks.evaluator_task"
TORCH_MODULE = "howdah.tf_yarn.pytorch.tasks.worker"
DISTRIBUTED_MODULE = "howdah.tf_yarn.distributed.task"
# tf-yarn's names for them, of which those without "tensorflow" are in its README.
_OWN_MODULES = {
    "tf_yarn.tensorflow.tasks._independent_workers_task": _DEFAULT_MODULE,
    "tf_yarn.tensorflow.tasks.gloo_allred_task": _HOROVOD_MODULE,
    "tf_yarn.tasks.gloo_allred_task": _HOROVOD_MODULE,
    "tf_yarn.tensorflow.tasks.evaluator_task": _EVALUATOR_MODULE,
    "tf_yarn.tasks.evaluator_task": _EVALUATOR_MODULE,
    "tf_yarn.pytorch.tasks.worker": TORCH_MODULE,
    "tf_yarn.distributed.task": DISTRIBUTED_MODULE,
}
_FRAMEWORKS = {
    _HOROVOD_MODULE: "horovod",
    _EVALUATOR_MODULE: "none",
    TORCH_MODULE: "torch",
    DISTRIBUTED_MODULE: "torch",
}
_EVALUATOR_LINGER = "20m"
_TENSORBOARD_LINGER_S = 30


def _label(spec: TaskSpec) -> str:
    return spec.label.value if isinstance(spec.label, NodeLabel) else spec.label


def _role(name: str, spec: TaskSpec, only_evaluates: bool) -> dict[str, Any]:
    if name not in ALL_TASK_TYPES:
        raise UsageError(f"unknown role {name!r}\nhint: the roles are {', '.join(ALL_TASK_TYPES)}")
    role = {
        "instances": spec.instances,
        "procs": spec.nb_proc_per_worker,
        "memory": spec.memory,
        "cores": spec.vcores,
        "label": _label(spec) or None,
    }
    if name == "evaluator" and only_evaluates:
        role["kind"] = "task"
    elif name == "evaluator":
        role["linger"] = _EVALUATOR_LINGER
    if name == "tensorboard":
        asked = spec.tb_termination_timeout_seconds
        role["linger"] = asked if asked >= 0 else _TENSORBOARD_LINGER_S
    return role


def _one_environment(
    paths: str | Mapping[NodeLabel, str] | None, specs: Mapping[str, TaskSpec]
) -> str | None:
    if not isinstance(paths, Mapping):
        return paths
    labels = {_label(spec) for spec in specs.values()}
    used = {path for label, path in paths.items() if label.value in labels}
    if len(used) != 1:
        raise UsageError(
            f"pyenv_zip_path gives the roles {len(used)} environments, and a run has one\n"
            "hint: give the one for GPUs, which also runs without them"
        )
    return used.pop()


def check_evaluator(run: Run) -> None:
    """A sidecar cannot fail a run, but the replaced tools' callers rely on its results."""
    for one in run.summary()["tasks"]:
        if one["role"] == "evaluator" and one["status"] == "failed":
            lines = run.logs(one["name"], raw=True).splitlines()[-30:]
            heading = f"run {run.id} finished its training, but {one['name']} failed"
            raise RunFailed("\n".join([heading, *lines]), run, one["name"])


def _mlflow_variables() -> dict[str, str]:
    """Has the tasks, and the program's exporter, log to the caller's MLflow run."""
    if not (run_id := mlflow.active_run_id()):
        return {}
    return {"MLFLOW_RUN_ID": run_id, "MLFLOW_TRACKING_URI": mlflow.get_tracking_uri()}


def _save_logs_to_mlflow(run: Run) -> None:
    for one in run.summary()["tasks"] if mlflow.use_mlflow() else ():
        mlflow.save_text_to_mlflow(run.logs(one["name"], raw=True), f"logs/{one['name']}.log")


def run_on_yarn(
    experiment_fn: Callable[..., object],
    task_specs: Mapping[str, TaskSpec] | None = None,
    *,
    pyenv_zip_path: str | Mapping[NodeLabel, str] | None = None,
    skein_client: Client | None = None,
    files: Mapping[str, str | os.PathLike[str]] | None = None,
    env: Mapping[str, str] | None = None,
    queue: str = "default",
    acls: ACLs | None = None,
    file_systems: Sequence[str] | None = None,
    eval_monitor_log_thresholds: Mapping[str, tuple[float, float]] | None = None,
    nb_retries: int = 0,
    custom_task_module: str | None = None,
    name: str = "RunOnYarn",
    pre_script_hook: str | None = None,
    cuda_runtime_hdfs_path: str | None = None,
    on: str | None = None,
    **options: Any,
) -> Metrics:
    """Runs the experiment that experiment_fn makes in each task, and waits for its end.

    `on` is the engine: "yarn", unless skein_client says otherwise. Other keywords are options of
    howdah.run. Raises RunFailed, with the task's own exception as its __cause__.
    """
    if eval_monitor_log_thresholds:
        warnings.warn("eval_monitor_log_thresholds is ignored: all is reported", stacklevel=2)
    if task_specs is None:
        task_specs = single_server_topology()
    specs = {role: spec for role, spec in task_specs.items() if spec.instances != 0}
    trains = bool(specs.keys() & {"chief", "worker"})
    module = custom_task_module or (_DEFAULT_MODULE if trains else _EVALUATOR_MODULE)
    module = _OWN_MODULES.get(module.removeprefix("howdah."), module)
    only_evaluates = not trains or module == _EVALUATOR_MODULE
    shipped = [f"{os.fspath(path)}#{target}" for target, path in (files or {}).items()]
    job = {
        "name": name,
        "framework": _FRAMEWORKS.get(module, "tensorflow" if trains else "none"),
        "roles": {role: _role(role, spec, only_evaluates) for role, spec in specs.items()},
        "queue": queue,
        "restarts": nb_retries,
        "env": _mlflow_variables() | dict(env or {}),
        "no_export": mlflow.is_refused() or None,
        "pyenv": _one_environment(pyenv_zip_path, specs),
        "file": shipped + (editable_files() if pyenv_zip_path else []) or None,
        "archive": cuda_runtime_hdfs_path and f"{cuda_runtime_hdfs_path}#cuda",
        "filesystem": file_systems,
        **acl_options(acls),
    }
    given = {key: value for key, value in job.items() if value is not None}
    job = (skein_client or Client()).options | given | options | ({"on": on} if on else {})
    if not specs:
        raise UsageError("task_specs asks for no task\nhint: give it a chief or workers")
    arguments = (module, experiment_fn, specs)
    run = _job.start(task.main, arguments, None, job, detach=False, shell_prelude=pre_script_hook)
    _save_logs_to_mlflow(run)
    if run.status() != "succeeded":
        failure, remote = run._failure()
        raise failure from remote
    check_evaluator(run)
    metrics = metrics_of(run)
    mlflow.log_metrics(metrics.durations())
    return metrics


def _import_and_call(full_name: str, *args: object) -> object:
    module, _, function = full_name.rpartition(".")
    return getattr(importlib.import_module(module), function)(*args)


def get_safe_experiment_fn(full_fn_name: str, *args: object) -> Callable[[], object]:
    """Names "package.module.function", which only the tasks then import."""
    return partial(_import_and_call, full_fn_name, *args)
