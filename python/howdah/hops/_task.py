"""What the launchers run in each task, and what they share with begin and end."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from howdah._context import _single_value, context, report
from howdah._errors import UsageError
from howdah.hops import devices, hdfs, tensorboard
from howdah.hops._project import filesystem_of

OUTPUTS = ".outputs.json"  # in a call's folder: what the function returned
_LONGEST_LABEL = 150


def metrics_of(value: Any) -> dict[str, Any]:
    """A value alone is named "metric". Raises TypeError if it is not a number or text."""
    named = value if isinstance(value, Mapping) else {} if value is None else {"metric": value}
    return {str(name): _single_value(name, one) for name, one in named.items()}


def read_resources(paths: Sequence[str] | None) -> dict[str, bytes]:
    """As they are now, by name. A relative path starts here, or else in the project."""
    found = {}
    for given in map(os.fspath, [paths] if isinstance(paths, str) else paths or ()):
        is_whole = "://" in given or os.path.isabs(given) or os.path.exists(given)
        url, name = given if is_whole else hdfs.project_path() + given, os.path.basename(given)
        if name in found:
            raise UsageError(f"two versioned resources are named {name}\nhint: rename one")
        try:
            found[name] = filesystem_of(url).cat_file(url)
        except OSError as error:
            hint = "hint: give the paths of files"
            raise UsageError(f"cannot read the versioned resource {url}: {error}\n{hint}") from None
    return found


def write_resources(resources: Mapping[str, bytes], logdir: str) -> None:
    for name, content in resources.items():
        filesystem_of(logdir).pipe_file(f"{logdir}/versioned_resources/{name}", content)


def label_sets(args_dict: Mapping[str, Sequence[Any]] | None) -> dict[str, dict[str, Any]]:
    """Each set of arguments, by the name of its folder."""
    if not args_dict:
        return {"": {}}
    sizes = {
        name: len(values) if hasattr(values, "__len__") and not isinstance(values, str) else 0
        for name, values in args_dict.items()
    }
    if len(set(sizes.values())) > 1 or not all(sizes.values()):
        raise UsageError(
            f"args_dict needs lists of one length, and has {sizes}\n"
            "hint: give each argument a value for each call; grid_search tries all combinations"
        )
    sets: dict[str, dict[str, Any]] = {}
    for number, values in enumerate(zip(*args_dict.values())):
        arguments = dict(zip(args_dict, values))
        label = ".".join(f"{name}={value}" for name, value in arguments.items())
        label = "".join(c if c.isprintable() and c != "/" else "_" for c in label)
        label = label.encode()[:_LONGEST_LABEL].decode(errors="ignore")
        sets[f"{label}#{number}" if label in sets else label] = arguments
    return sets


def _keep_file(path: str, folder: str, url: str) -> str:
    """Copies a file that a result names into the call's folder, and returns its URL there."""
    name = os.path.relpath(os.path.realpath(path), os.path.realpath(folder))
    if name.startswith("../"):
        name = os.path.basename(path)
        while name in ("logfile", "output.log", OUTPUTS) or os.path.exists(f"{folder}/{name}"):
            name = f"_{name}"
        shutil.copyfile(path, f"{folder}/{name}")
    return f"{url}/{name}"


def save_result(value: Any, default_key: str, folder: str, name: str) -> dict[str, Any]:
    """Writes the result to `folder`, which is `name` in the run's logdir. Returns its metrics."""
    # The result is read where the run was started, and there a howdah:// URL is only its path.
    run_dir = re.sub(r"^howdah://[^/]*", "", os.environ["HOWDAH_RUN_DIR"])
    url = f"{run_dir}/logdir/{name}".rstrip("/")
    outputs, metrics = {}, {}
    for key, one in (value if isinstance(value, Mapping) else {default_key: value}).items():
        if (
            isinstance(value, Mapping)
            and isinstance(one, (str, os.PathLike))
            and os.path.isfile(one)
        ):
            one = _keep_file(os.fspath(one), folder, url)
        elif one is not None:
            with contextlib.suppress(TypeError):  # such as a list, which is only an output
                metrics[str(key)] = one = _single_value(key, one)
        outputs[str(key)] = one
    with open(f"{folder}/{OUTPUTS}", "w") as file:
        json.dump(outputs, file, skipkeys=True, default=_as_json)
    return metrics


def _as_json(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def main(
    function: Callable[..., Any],
    sets: Mapping[str, Mapping[str, Any]],
    shared_out: bool,
    local_logdir: bool,
    resources: Mapping[str, bytes],
    metric_key: str | None,
) -> None:
    """Each set is for one rank if they are shared out, and otherwise for all processes."""
    here = context()
    if here.rank == 0:
        write_resources(resources, here.logdir)
    if devices.get_num_gpus():
        print(devices.get_gpu_info())
    # Tasks may share their working directory, and then cannot each have a ./local_logdir.
    is_alone = here.world_size == 1 and here.rank == 0
    for label in list(sets)[here.rank :: here.world_size] if shared_out else sets:
        folder = os.path.join(here.logdir, label) if label else here.logdir
        with tensorboard._writing_to(folder, local_logdir and is_alone):
            value = function(**sets[label])
            if shared_out or here.rank == 0:
                metrics = save_result(value, "metric", folder, label)
                if metric_key in metrics:
                    metrics["metric"] = metrics[metric_key]
                prefix = f"{label}/" if len(sets) > 1 else ""
                report(**{prefix + name: one for name, one in metrics.items()})
