"""hops' experiments: tracking in this process, launchers and searches. See docs/hops.md."""

from howdah.hops._launchers import (
    allreduce,
    collective_all_reduce,
    horovod,
    launch,
    mirrored,
    parameter_server,
)
from howdah.hops._tracking import begin, end, exception_handler, exit_handler
from howdah.hops.tensorboard import cleanup

__all__ = [
    "allreduce",
    "begin",
    "cleanup",
    "collective_all_reduce",
    "end",
    "exception_handler",
    "exit_handler",
    "horovod",
    "launch",
    "mirrored",
    "parameter_server",
]

_cleanup = cleanup
