"""hops' searches. Each is one `howdah sweep`, which makes all decisions: see docs/sweeps.md.

Other keywords are options of that command, such as parallel, seed, halve_after, on and n.
"""

from __future__ import annotations

import inspect
import json
import math
import numbers
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from howdah._context import context, report
from howdah._errors import UsageError
from howdah._run import Run
from howdah.hops import _launchers, _spark, _task, tensorboard

_LONGEST_LABEL = 80
_DIRECTIONS = {"max": "maximize", "min": "minimize"}
_Objects = dict[str, dict[str, Any]]  # by parameter, what each label stands for


class Search(str):
    """The sweep's logdir, as hops returns it, and what was found."""

    run: Run
    best_params: dict[str, Any]
    best_value: float
    best_dir: str

    @property
    def trials(self) -> list[dict[str, Any]]:
        """Each trial's record."""
        return list(Run(self.run.id, self.run.store).summary()["trials"])


def _is_number(value: object) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def _plain(number: Any) -> int | float:
    return int(number) if isinstance(number, numbers.Integral) else float(number)


def _survives_json(value: object) -> bool:
    if _is_number(value):
        number = _plain(value)
        return abs(number) < 2**63 if isinstance(number, int) else math.isfinite(number)
    if isinstance(value, str):
        return type(value) is str and value.isprintable() and len(value) <= _LONGEST_LABEL
    return value is None or isinstance(value, bool)


def _label(values: Sequence[Any]) -> dict[str, Any]:
    """The record has a name for each object, and the object itself travels with the function."""
    labels: dict[str, Any] = {}
    for number, value in enumerate(values):
        label = ascii(getattr(value, "__name__", value)).strip("'")[:_LONGEST_LABEL]
        labels[f"{label}#{number}" if label in labels else label] = value
    return labels


def _describe(name: str, given: Any, has_bounds: bool, objects: _Objects) -> str:
    """The VALUES of --vary."""
    if isinstance(given, str):
        return given
    if not isinstance(given, Iterable) or isinstance(given, (Mapping, set, frozenset)):
        raise UsageError(
            f"the values of {name} are not a list: {given!r}\n"
            'hint: give [0.1, 0.01], or text such as "1e-4..0.1:log"'
        )
    values = list(given)
    is_log = len(values) == 3 and isinstance(values[2], str) and values[2] == "log"
    if has_bounds and (is_log or len(values) == 2) and all(map(_is_number, values[:2])):
        return f"{_plain(values[0])!r}..{_plain(values[1])!r}{':log' * is_log}"
    if all(map(_survives_json, values)):
        return json.dumps([_plain(one) if _is_number(one) else one for one in values])
    objects[name] = _label(values)
    return json.dumps(list(objects[name]))


def _restore(params: Mapping[str, Any], objects: _Objects) -> dict[str, Any]:
    return {name: objects[name][one] if name in objects else one for name, one in params.items()}


def _try(
    function: Callable[..., Any], objects: _Objects, metric: str, resources: Mapping[str, bytes]
) -> None:
    """Runs in each process of a trial."""
    here = context()
    if here.rank == 0:
        _task.write_resources(resources, here.logdir)
    with tensorboard._writing_to(here.logdir, False):
        value = function(**_restore(json.loads(os.environ["HOWDAH_PARAMS"]), objects))
    if here.rank == 0 and value is not None:
        report(**_task.metrics_of(value if isinstance(value, Mapping) else {metric: value}))


def _search(
    experiment: _launchers.Experiment,
    function: Callable[..., object],
    direction: str,
    options: dict[str, Any],
) -> Search:
    space = experiment.args_dict
    if not isinstance(space, Mapping) or not space:
        raise UsageError('there is nothing to vary\nhint: give a dict such as {"lr": [0.01, 0.1]}')
    if direction not in _DIRECTIONS:
        raise UsageError(f'unknown direction {direction!r}\nhint: give "max" or "min"')
    try:
        inspect.signature(function).bind(**space)
    except TypeError as error:
        raise UsageError(
            f"the function cannot be called with {list(space)}: {error}\n"
            "hint: give a function whose arguments are the names of the parameters"
        ) from None
    objects: _Objects = {}
    has_bounds = options["method"] != "grid"
    vary = [f"{name}={_describe(name, one, has_bounds, objects)}" for name, one in space.items()]
    metric = options.pop("optimization_key", None) or "metric"
    if experiment.spark and "parallel" not in options:
        executors = int(_spark.setting(experiment.spark, "spark.executor.instances") or 1)
        options["parallel"] = max(executors // (options.get("n") or options.get("instances", 1)), 1)
    job = experiment.job({**options, "vary": vary, _DIRECTIONS[direction]: metric}, {})
    resources = _task.read_resources(experiment.versioned_resources)
    run = _launchers.see_through(experiment, job, _try, function, objects, metric, resources)
    if run.status() != "succeeded":
        run.result()  # raises the cause
    best = run.summary()["sweep"]["best"]
    found = Search(_launchers.logdir_of(run))
    found.run, found.best_params = run, _restore(best["params"], objects)
    found.best_value, found.best_dir = best["value"], best["dir"]
    return found


# In all four, local_logdir changes nothing: a trial's logdir is always local, and is recorded.


@_spark.may_come_first
def grid_search(
    map_fun: Callable[..., object],
    args_dict: Mapping[str, Any],
    direction: str = "max",
    name: str = "no-name",
    local_logdir: bool = False,
    versioned_resources: Sequence[str] | None = None,
    description: str | None = None,
    *,
    spark: Any = None,
    **options: Any,
) -> Search:
    """Calls the function with every combination of the listed values. It returns the metric."""
    about = ("grid_search", name, versioned_resources, description, spark, args_dict)
    return _search(_launchers.Experiment(*about), map_fun, direction, options | {"method": "grid"})


@_spark.may_come_first
def random_search(
    map_fun: Callable[..., object],
    boundary_dict: Mapping[str, Any],
    direction: str = "max",
    samples: int = 10,
    name: str = "no-name",
    local_logdir: bool = False,
    versioned_resources: Sequence[str] | None = None,
    description: str | None = None,
    *,
    spark: Any = None,
    **options: Any,
) -> Search:
    """Each parameter has [low, high], [low, high, "log"], or a list of other choices."""
    about = ("random_search", name, versioned_resources, description, spark, boundary_dict)
    options = {"trials": samples, **options, "method": "random"}
    return _search(_launchers.Experiment(*about), map_fun, direction, options)


@_spark.may_come_first
def differential_evolution(
    objective_function: Callable[..., object],
    boundary_dict: Mapping[str, Any],
    direction: str = "max",
    generations: int = 10,
    population: int = 10,
    mutation: float = 0.5,
    crossover: float = 0.7,
    cleanup_generations: bool = False,
    name: str = "no-name",
    local_logdir: bool = False,
    versioned_resources: Sequence[str] | None = None,
    description: str | None = None,
    *,
    spark: Any = None,
    **options: Any,
) -> tuple[Search, dict[str, Any]]:
    """Takes bounds as random_search does, and returns the logdir and the best parameters. All
    generations are kept, whatever cleanup_generations says."""
    about = ("differential_evolution", name, versioned_resources, description, spark, boundary_dict)
    options |= {"method": "evolution", "generations": generations, "population": population}
    options |= {"mutation": float(mutation), "crossover": float(crossover)}
    found = _search(_launchers.Experiment(*about), objective_function, direction, options)
    return found, found.best_params


@_spark.may_come_first
def evolutionary_search(
    objective_function: Callable[..., object],
    search_dict: Mapping[str, Any],
    direction: str = "max",
    generations: int = 10,
    popsize: int = 10,
    mutation: float = 0.5,
    crossover: float = 0.7,
    *others: Any,
    **options: Any,
) -> tuple[Search, dict[str, Any]]:
    """The earlier name of differential_evolution."""
    rates = (generations, popsize, mutation, crossover)
    return differential_evolution(
        objective_function, search_dict, direction, *rates, *others, **options
    )
