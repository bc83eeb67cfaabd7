"""An Estimator with a chief, two workers, a parameter server and an evaluator.

It needs TensorFlow 2.15 or older. TensorFlow itself writes the checkpoints, so a model_dir on HDFS
needs tensorflow-io in the environment, and Hadoop's libhdfs on the nodes.
"""

from typing import Any

import winequality
from howdah.tf_yarn.tensorflow import Experiment, TaskSpec, run_on_yarn

STEPS = 1500


def experiment_fn() -> Experiment:
    import tensorflow as tf

    if arguments.model_dir.startswith(("hdfs://", "viewfs://")):
        import tensorflow_io  # noqa: F401 (it teaches TensorFlow these schemes)

    def dataset(held_out: bool) -> Any:
        features, labels = winequality.load(arguments.data, held_out)
        return tf.data.Dataset.from_tensor_slices(({"wine": features}, labels))

    estimator = tf.estimator.LinearClassifier(
        [tf.feature_column.numeric_column("wine", [winequality.FEATURES])],
        config=tf.estimator.RunConfig(arguments.model_dir, save_checkpoints_steps=500),
    )
    return Experiment(
        estimator,
        tf.estimator.TrainSpec(lambda: dataset(False).shuffle(5000).repeat().batch(64), STEPS),
        tf.estimator.EvalSpec(lambda: dataset(True).batch(256), steps=None),
    )


if __name__ == "__main__":
    arguments = winequality.parse_arguments(__doc__)
    task_specs = {
        "chief": TaskSpec(arguments.memory, vcores=1),
        "worker": TaskSpec(arguments.memory, vcores=1, instances=2),
        "ps": TaskSpec(arguments.memory, vcores=1),
        "evaluator": TaskSpec(arguments.memory, vcores=1),
    }
    metrics = run_on_yarn(experiment_fn, task_specs, name="wine-estimator", on=arguments.on)
    print(f"trained for {metrics.total_training_duration}")
    print(f"held-out accuracy: {metrics.reported['accuracy']:.3f}")
