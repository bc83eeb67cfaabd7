"""skein's Client. An application is a run, and its id is the run's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from howdah._run import Run

_STATES = {
    "pending": ("accepted", "undefined"),
    "running": ("running", "undefined"),
    "succeeded": ("finished", "succeeded"),
    "failed": ("finished", "failed"),
    "stopped": ("killed", "killed"),
    "lost": ("failed", "failed"),
}


class ACLs(NamedTuple):
    enable: bool = False
    view_users: Sequence[str] = ()
    view_groups: Sequence[str] = ()
    modify_users: Sequence[str] = ()
    modify_groups: Sequence[str] = ()
    ui_users: Sequence[str] = ()


def acl_options(acls: ACLs | None) -> dict[str, str]:
    """As Hadoop writes them: users, a space, groups."""
    if not acls or not acls.enable:
        return {}
    lists = {
        "acl_view": (acls.view_users, acls.view_groups),
        "acl_modify": (acls.modify_users, acls.modify_groups),
    }
    return {
        key: "*" if "*" in users else f"{','.join(users)} {','.join(groups)}".rstrip()
        for key, (users, groups) in lists.items()
        if users or groups
    }


class ApplicationReport(NamedTuple):
    id: str
    name: str
    state: str
    final_status: str
    diagnostics: str


class Client:
    """Holds options for all that is submitted through it, such as on, store and keytab."""

    def __init__(self, on: str = "yarn", **options: Any) -> None:
        self.options = {"on": on, **options}
        self._runs: dict[str, Run] = {}

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *problem: object) -> None:
        self.close()

    def close(self) -> None:
        """There is no driver to stop, and runs go on."""

    def remember(self, run: Run) -> str:
        self._runs[run.id] = run
        return run.id

    def run(self, app_id: str) -> Run:
        return self._runs.get(app_id) or Run(app_id, self.options.get("store"))

    def application_report(self, app_id: str) -> ApplicationReport:
        summary = self.run(app_id).summary()
        cause = (summary["cause"] or {}).get("message", "")
        return ApplicationReport(summary["id"], summary["name"], *_STATES[summary["status"]], cause)

    def application_logs(self, app_id: str) -> dict[str, str]:
        """By task."""
        run = self.run(app_id)
        return {task["name"]: run.logs(task["name"], raw=True) for task in run.summary()["tasks"]}

    def kill_application(self, app_id: str) -> None:
        self.run(app_id).stop()
