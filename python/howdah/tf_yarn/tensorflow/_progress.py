"""How rank 0 tells the evaluator of its checkpoints, and of the end of training."""

from __future__ import annotations

from collections.abc import Iterator

from howdah._exchange import kv

_DONE = "tf_yarn/done"
_LATEST = "tf_yarn/checkpoint"


def announce_checkpoint(path: str) -> None:
    """The count tells a file that was written again from the same one."""
    kv.set(_LATEST, (kv.get(_LATEST, (0, ""))[0] + 1, path))


def latest_checkpoint() -> tuple[int, str] | None:
    latest: tuple[int, str] | None = kv.get(_LATEST)
    return latest


def announce_end() -> None:
    kv.set(_DONE, True)


def turns(first_pause_s: float, pause_s: float) -> Iterator[bool]:
    """Yields after each pause, and one last time, with True, as soon as training has ended."""
    pause = first_pause_s
    while True:
        try:
            kv.wait(_DONE, pause)
        except TimeoutError:
            yield False
            pause = max(pause_s, 1)
        else:
            yield True
            return
