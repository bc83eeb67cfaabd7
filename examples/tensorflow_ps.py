"""Linear regression under ParameterServerStrategy: the chief hands out steps, the others serve.

    howdah run -f examples/tensorflow_ps.yaml

Worker k's rows use only feature k, so the weights reach 1, 2, 3, ... only if all take part.
"""

import json
import os

import tensorflow as tf

cluster = tf.distribute.cluster_resolver.TFConfigClusterResolver()
if cluster.task_type != "chief":
    server = tf.distribute.Server(cluster.cluster_spec(), cluster.task_type, cluster.task_id)
    server.join()  # until Howdah stops it

shards = cluster.cluster_spec().num_tasks("worker")
strategy = tf.distribute.ParameterServerStrategy(cluster)
coordinator = tf.distribute.coordinator.ClusterCoordinator(strategy)
with strategy.scope():
    weights = tf.Variable(tf.zeros(shards))


def step() -> None:
    shard = tf.distribute.coordinator.experimental_get_current_worker_index()
    features = tf.random.normal([64, 1]) * tf.one_hot(shard, shards)
    labels = tf.linalg.matvec(features, tf.range(1.0, shards + 1))
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean((tf.linalg.matvec(features, weights) - labels) ** 2)
    weights.assign_sub(0.1 * tape.gradient(loss, weights), use_locking=True)


train = tf.function(lambda: strategy.run(step))
for _ in range(300 * shards):
    coordinator.schedule(train)
coordinator.join()

print("weights", weights.numpy())
with open(os.environ["HOWDAH_REPORT"], "a") as report:
    print(json.dumps({"result": weights.numpy().tolist()}), file=report)
