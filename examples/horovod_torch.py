"""PyTorch with Horovod's all-reduce. The same script runs under horovodrun and mpirun.

    howdah run --framework mpi -n 2 examples/horovod_torch.py        # a Horovod built with MPI

The task is to find the weights of a linear model. Each rank's data varies in one feature only, so
no rank can find more than one weight alone.
"""

import json
import os

import horovod.torch as hvd
import torch

hvd.init()
rank, size = hvd.rank(), hvd.size()

torch.manual_seed(rank)
features = torch.zeros(256, size)
features[:, rank] = torch.randn(256)
targets = features @ torch.arange(1.0, size + 1)

model = torch.nn.Linear(size, 1, bias=False)
hvd.broadcast_parameters(model.state_dict(), root_rank=0)
optimizer = hvd.DistributedOptimizer(
    torch.optim.SGD(model.parameters(), lr=0.2 * size), model.named_parameters()
)
for _ in range(40):
    optimizer.zero_grad()
    torch.nn.functional.mse_loss(model(features).ravel(), targets).backward()
    optimizer.step()

weights = model.weight.ravel().tolist()
print(f"rank {rank} of {size}: weights {[round(weight, 3) for weight in weights]}")
with open(os.environ.get("HOWDAH_REPORT", os.devnull), "a") as report:
    print(json.dumps({"result": {"weights": weights}}), file=report)
