"""hops' searches. What a sweep does is tested in run/test_sweep.py."""

import math
import pathlib

import howdah as hd
import pytest
from howdah.hops import experiment, tensorboard


def test_a_grid_takes_any_objects_and_survives_bad_trials(on):
    def train(size, act):
        if size == (2, 2) and act is abs:
            raise KeyError("mine")
        pathlib.Path(tensorboard.logdir(), "size").write_text(repr(size))
        return math.nan if size == (2, 2) else act(-sum(size) / 2)

    space = {"size": [(1, 2), (2, 2)], "act": [abs, math.ceil]}
    found = experiment.grid_search(train, space, "min", parallel=2, tensorboard=False, **on)
    assert (found.best_params, found.best_value) == ({"size": (1, 2), "act": math.ceil}, -1)
    assert found.best_dir == f"{found}/trial-1"
    assert found.trials[1]["params"] == {"size": "(1, 2)", "act": "ceil"}
    assert [(t["cause"] or {}).get("kind") for t in found.trials[1:]] == [
        None,
        "exception",
        "metric",
    ]
    if on["on"] == "local":
        assert pathlib.Path(found.best_dir, "size").read_text() == "(1, 2)"


def test_a_random_search_has_types_and_a_seed_and_resumes(adopt):
    def train(lr, layers, opt, batch):
        assert (type(lr), type(layers)) == (float, int)
        assert 1e-5 <= lr <= 1e-2 and 2 <= layers <= 4 and opt in "ab" and batch in (16, 64)
        return {"accuracy": lr, "other": 0}

    space = {"lr": (1e-5, 1e-2, "log"), "layers": [2, 4], "opt": ["a", "b"], "batch": "16,64"}
    options = {"optimization_key": "accuracy", "tensorboard": False, "parallel": 2}
    first = experiment.random_search(train, space, samples=2, seed=5, **options)
    assert first.best_value == max(trial["params"]["lr"] for trial in first.trials)
    more = experiment.random_search(lambda **_: 1, space, "max", 3, resume=first.run.id, **options)
    assert (more.trials[:2], more.best_value) == (first.trials, 1)
    assert more.run.summary()["sweep"]["seed"] == 5


def test_evolution_returns_the_logdir_and_the_best_of_gangs(adopt):
    def train(x):
        return x + hd.context().rank

    options = {"procs": 2, "parallel": 2, "tensorboard": False}
    logdir, best = experiment.evolutionary_search(train, {"x": [0.0, 1]}, "max", 0, 4, **options)
    assert logdir.run.summary()["sweep"]["method"] == "evolution"
    assert best == {"x": max(trial["value"] for trial in logdir.trials)}


def test_when_all_trials_fail_the_first_exception_is_raised(adopt):
    with pytest.raises(ZeroDivisionError):
        experiment.grid_search(lambda x: x / 0, {"x": [1]}, tensorboard=False)


@pytest.mark.parametrize(
    ("space", "options", "words"),
    [
        ({"y": [1]}, {}, "cannot be called with"),
        ({"x": 3}, {}, "not a list"),
        ({"x": []}, {}, "no values"),
        ({"x": [2, 1]}, {}, "lower bound first"),
        ({"x": [0, 1, "log"]}, {}, "above 0"),
        ({"x": [0, 1]}, {"direction": "up"}, '"max" or "min"'),
        ({"x": [0, 1]}, {"population": 3}, "population"),
    ],
)
def test_bad_arguments_start_nothing(howdah, adopt, space, options, words):
    with pytest.raises(hd.UsageError, match=words):
        experiment.differential_evolution(lambda x: x, space, **options)
    assert not howdah.store.exists()
