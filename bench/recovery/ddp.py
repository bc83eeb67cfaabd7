"""DDP over Gloo that saves every ten steps and resumes. Each process prints when its first step is
done."""

import argparse
import hashlib
import os
import time
from pathlib import Path

import torch
import torch.distributed as dist


def train(steps: int) -> None:
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(16, 64), torch.nn.ReLU(), torch.nn.Linear(64, 1))
    optimizer = torch.optim.Adam(model.parameters())
    done, last = 0, Path(os.environ["HOWDAH_CHECKPOINT_DIR"], "last.pt")
    if last.exists():
        saved = torch.load(last)
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        done = saved["step"]
    parallel, rank = torch.nn.parallel.DistributedDataParallel(model), dist.get_rank()
    for step in range(done + 1, steps + 1):
        batch = torch.randn(32, 16, generator=torch.Generator().manual_seed(2 * step + rank))
        optimizer.zero_grad()
        (parallel(batch) - batch.sum(1, keepdim=True)).square().mean().backward()
        optimizer.step()
        if step == done + 1:
            os.write(1, f"first step {os.getpid()} {time.time()}\n".encode())
        if rank == 0 and step % 10 == 0:
            state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step}
            torch.save(state, last.with_suffix(".tmp"))
            last.with_suffix(".tmp").replace(last)
        time.sleep(0.01)  # as while a GPU works
    weights = torch.nn.utils.parameters_to_vector(model.parameters()).tolist()
    print("weights", hashlib.sha256(repr(weights).encode()).hexdigest())


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--steps", type=int, default=10**9)
    if not dist.is_initialized():  # Ray Train does that for its workers.
        dist.init_process_group("gloo")
    train(parser.parse_args().steps)
    dist.destroy_process_group()
