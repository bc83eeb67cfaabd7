"""Linear regression in JAX, with the rows of one array spread over all processes.

    howdah run -n 3 --framework jax examples/jax_regression.py

Process k's rows use only feature k, so the weights reach 1, 2, 3, ... only if all take part.
"""

import json
import os

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

jax.distributed.initialize()
shard, shards = jax.process_index(), jax.process_count()

own = np.random.default_rng(shard).normal(size=(64, 1)) * np.eye(shards)[shard]
by_rows = NamedSharding(Mesh(jax.devices(), "rows"), PartitionSpec("rows"))
features = jax.make_array_from_process_local_data(by_rows, own)
labels = jax.make_array_from_process_local_data(by_rows, own @ np.arange(1, shards + 1))


def loss(weights: jax.Array, features: jax.Array, labels: jax.Array) -> jax.Array:
    return ((features @ weights - labels) ** 2).mean()


gradient = jax.jit(jax.grad(loss))
weights = np.zeros(shards)
for _ in range(100):
    weights -= 0.1 * shards * np.asarray(gradient(weights, features, labels))

print("weights", weights)
with open(os.environ["HOWDAH_REPORT"], "a") as report:
    print(json.dumps({"result": weights.tolist()}), file=report)
