"""What an experiment_fn returns, for TensorFlow."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple


class Experiment(NamedTuple):
    estimator: Any  # tf.estimator.Estimator
    train_spec: Any  # tf.estimator.TrainSpec
    eval_spec: Any  # tf.estimator.EvalSpec

    @property
    def config(self) -> Any:
        return self.estimator.config


class KerasExperiment(NamedTuple):
    model: Any  # a compiled tf.keras.Model
    model_dir: str
    train_params: dict[str, Any]  # the arguments of fit
    input_data_fn: Callable[[], Any] | None = None  # gives fit's x
    target_data_fn: Callable[[], Any] | None = None  # gives fit's y
    validation_data_fn: Callable[[], Any] | None = None  # gives the evaluator's dataset, or (x, y)
