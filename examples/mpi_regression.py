"""Gradient descent with MPI's all-reduce, through mpi4py. The same script runs under mpirun.

    howdah run --framework mpi -n 2 --procs 2 examples/mpi_regression.py

The task is to find the weights of a linear model. Each rank's data varies in one feature only, so
no rank can find more than one weight alone.
"""

import json
import os
import random
from array import array

from mpi4py import MPI

world = MPI.COMM_WORLD
rank, size = world.rank, world.size
node = world.Split_type(MPI.COMM_TYPE_SHARED)

chance = random.Random(rank)
inputs = [chance.gauss(0, 1) for _ in range(256)]
targets = [(rank + 1) * x for x in inputs]

weights = [0.0] * size
for _ in range(30):
    errors = ((weights[rank] * x - y) * x for x, y in zip(inputs, targets, strict=True))
    gradient = array("d", [0] * size)
    gradient[rank] = sum(errors) / len(inputs)
    world.Allreduce(MPI.IN_PLACE, gradient)
    weights = [weight - 0.5 * slope for weight, slope in zip(weights, gradient, strict=True)]

neighbours = node.allgather(rank)
print(f"rank {rank} of {size}, on a node with {neighbours}: {[round(w, 3) for w in weights]}")
with open(os.environ.get("HOWDAH_REPORT", os.devnull), "a") as report:
    print(json.dumps({"result": {"weights": weights, "node": neighbours}}), file=report)
