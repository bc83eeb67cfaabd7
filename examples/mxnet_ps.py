"""Linear regression in MXNet, with the weights on ps-lite's parameter servers.

    howdah run -f examples/mxnet_ps.yaml
    howdah dmlc-submit --cluster local --num-workers 3 --num-servers 2 examples/mxnet_ps.py

Worker k's rows use only feature k, so the weights reach 1, 2, 3, ... only if all take part.
"""

import json
import os

import mxnet as mx  # the scheduler and the servers do their work, and exit, in this import

store = mx.kv.create("dist_sync")
shard, shards = store.rank, store.num_workers
weights = mx.nd.zeros(shards)
weights.attach_grad()
store.init(0, weights)
store.set_optimizer(mx.optimizer.SGD(learning_rate=0.1))

for _ in range(60):
    features = mx.nd.random.normal(shape=(64, 1)) * mx.nd.eye(shards)[shard]
    labels = mx.nd.dot(features, mx.nd.arange(1, shards + 1))
    with mx.autograd.record():
        loss = ((mx.nd.dot(features, weights) - labels) ** 2).mean()
    loss.backward()
    store.push(0, weights.grad)
    store.pull(0, out=weights)

print("weights", weights.asnumpy())
with open(os.environ["HOWDAH_REPORT"], "a") as report:
    print(json.dumps({"result": weights.asnumpy().tolist()}), file=report)
