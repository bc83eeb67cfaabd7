"""A run's summary as a notebook shows it."""

from __future__ import annotations

import html
import time
from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import Any

_MOST_ROWS = 32


def _text(value: object) -> str:
    shown = "" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)
    return html.escape(shown)


def _row(tag: str, cells: Iterable[object]) -> str:
    inner = (f'<{tag} style="text-align:left">{_text(cell)}</{tag}>' for cell in cells)
    return f"<tr>{''.join(inner)}</tr>"


def _table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    if not rows:
        return ""
    more = [[f"and {len(rows) - _MOST_ROWS} more"]] if len(rows) > _MOST_ROWS else []
    body = "".join(_row("td", row) for row in [*rows[:_MOST_ROWS], *more])
    return f"<table>{_row('th', header)}{body}</table>"


def _duration(ms: float) -> timedelta:
    return timedelta(seconds=round(ms / 1000))


def _task_row(task: dict[str, Any]) -> list[object]:
    memory = f"{task['peak_memory_bytes'] >> 20} MiB"
    return [task["name"], task["host"], task["status"], memory, _duration(task["cpu_ms"])]


def as_html(summary: dict[str, Any]) -> str:
    age = _duration((summary["ended_ms"] or time.time() * 1000) - summary["created_ms"])
    facts = f"{summary['id']}, {summary['engine']}, {age}, attempts: {summary['attempts']}"
    parts = [f"<p><b>{_text(summary['name'])}: {_text(summary['status'])}</b> ({_text(facts)})</p>"]
    if cause := summary["cause"]:
        lines = "\n".join([cause["message"], *(cause.get("lines") or [])])
        parts.append(f"<pre>{_text(lines)}</pre>")
    tasks = sorted(summary["tasks"], key=lambda task: task["status"] != "failed")
    header = ["task", "host", "status", "peak memory", "CPU time"]
    parts.append(_table(header, [_task_row(task) for task in tasks]))
    parts.append(_table(["metric", "value"], list(summary["metrics"].items())))
    parts.append(f"<p><code>{_text(summary['dir'])}</code></p>")
    return f"<div>{''.join(parts)}</div>"
