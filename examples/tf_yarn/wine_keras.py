"""Keras with Horovod's all-reduce over Gloo: a chief, a worker and an evaluator."""

from typing import Any

import winequality
from howdah.tf_yarn.tensorflow import KerasExperiment, TaskSpec, run_on_yarn

BATCH = 32


def experiment_fn() -> KerasExperiment:
    import horovod.tensorflow.keras as hvd
    import tensorflow as tf

    features, labels = winequality.load(arguments.data)

    def my_shard() -> Any:
        rows = tf.data.Dataset.from_tensor_slices((features, labels))
        return rows.shard(hvd.size(), hvd.rank()).shuffle(5000).repeat().batch(BATCH)

    model = tf.keras.Sequential(
        [
            tf.keras.Input([winequality.FEATURES]),
            tf.keras.layers.Dense(32, "relu"),
            tf.keras.layers.Dense(1, "sigmoid"),
        ]
    )
    optimizer = hvd.DistributedOptimizer(tf.keras.optimizers.legacy.Adam(0.01))
    model.compile(optimizer, "binary_crossentropy", ["accuracy"])
    train_params = {
        "epochs": 8,
        "steps_per_epoch": len(labels) // BATCH // hvd.size(),
        "verbose": 2,
        "callbacks": [
            hvd.callbacks.BroadcastGlobalVariablesCallback(0),
            tf.keras.callbacks.ModelCheckpoint(f"{arguments.model_dir}/model-{{epoch}}.h5"),
        ],
    }
    return KerasExperiment(
        model,
        arguments.model_dir,
        train_params,
        input_data_fn=my_shard,
        validation_data_fn=lambda: winequality.load(arguments.data, held_out=True),
    )


if __name__ == "__main__":
    arguments = winequality.parse_arguments(__doc__)
    metrics = run_on_yarn(
        experiment_fn,
        {role: TaskSpec(arguments.memory, vcores=1) for role in ("chief", "worker", "evaluator")},
        custom_task_module="tf_yarn.tensorflow.tasks.gloo_allred_task",
        name="wine-keras",
        on=arguments.on,
    )
    print(f"held-out accuracy: {metrics.reported['eval_accuracy']:.3f}")
