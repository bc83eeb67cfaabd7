"""Keras with Horovod's all-reduce. The same script runs under horovodrun.

    howdah run --framework horovod -n 2 examples/horovod_keras.py

The task is to find the weights of a linear model. Each rank's data varies in one feature only, so
no rank can find more than one weight alone.
"""

import json
import os

import horovod.tensorflow.keras as hvd
import numpy as np
from tensorflow import keras

hvd.init()
rank, size = hvd.rank(), hvd.size()

features = np.zeros((256, size), np.float32)
features[:, rank] = np.random.default_rng(rank).normal(size=256)
targets = features @ np.arange(1, size + 1)

model = keras.Sequential([keras.layers.Dense(1, use_bias=False, input_shape=[size])])
model.compile(hvd.DistributedOptimizer(keras.optimizers.legacy.SGD(0.1 * size)), loss="mse")
callbacks = [hvd.callbacks.BroadcastGlobalVariablesCallback(0)]
model.fit(features, targets, epochs=8, callbacks=callbacks, verbose=2 if rank == 0 else 0)

weights = model.get_weights()[0].ravel().tolist()
print(f"rank {rank} of {size}: weights {np.round(weights, 3)}")
with open(os.environ.get("HOWDAH_REPORT", os.devnull), "a") as report:
    print(json.dumps({"result": {"weights": weights}}), file=report)
