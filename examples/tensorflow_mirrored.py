"""Linear regression under MultiWorkerMirroredStrategy.

    howdah run -n 3 --framework tensorflow examples/tensorflow_mirrored.py

Worker k's rows use only feature k, so the weights reach 1, 2, 3, ... only if all take part.
"""

import json
import os

import tensorflow as tf

strategy = tf.distribute.MultiWorkerMirroredStrategy()  # reads TF_CONFIG
shards = strategy.num_replicas_in_sync
with strategy.scope():
    weights = tf.Variable(tf.zeros(shards), aggregation=tf.VariableAggregation.SUM)


def step() -> None:
    shard = tf.distribute.get_replica_context().replica_id_in_sync_group
    features = tf.random.normal([64, 1]) * tf.one_hot(shard, shards)
    labels = tf.linalg.matvec(features, tf.range(1.0, shards + 1))
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean((tf.linalg.matvec(features, weights) - labels) ** 2)
    weights.assign_sub(0.1 * tape.gradient(loss, weights))


train = tf.function(lambda: strategy.run(step))
for _ in range(60):
    train()

print("weights", weights.numpy())
with open(os.environ["HOWDAH_REPORT"], "a") as report:
    print(json.dumps({"result": weights.numpy().tolist()}), file=report)
