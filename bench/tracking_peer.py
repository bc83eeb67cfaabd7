"""MLflow's search, for bench/tracking.py: `tracking_peer.py FOLDER`.

It stores the runs in FOLDER/runs.json, and then answers each line of arguments of search_runs with
the seconds that the search took and the names that it found. It is as fast as MLflow gets: the
client is warm, and reads SQLite, its default store, with no server between.
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

import mlflow
import sqlalchemy
from mlflow.store.tracking.dbmodels import models


def store(url: str, runs: list[dict[str, Any]]) -> None:
    """In bulk, since MLflow's own calls would take minutes."""
    tables: dict[Any, list[dict[str, Any]]] = {}
    for run in runs:
        key = {"run_uuid": run["id"].replace("-", "").ljust(32, "0")}
        info = {"name": run["name"], "status": "FINISHED", "lifecycle_stage": "active"}
        info |= {"start_time": run["created_ms"], "end_time": run["ended_ms"], "experiment_id": 0}
        info |= {"user_id": "bench", "artifact_uri": "unused", "source_type": "LOCAL"}
        tables.setdefault(models.SqlRun, []).append(key | info)
        tags = {"mlflow.runName": run["name"], "mlflow.source.git.commit": run["git"]["commit"]}
        for table, pairs in [(models.SqlParam, run["params"]), (models.SqlTag, tags)]:
            rows = [key | {"key": name, "value": str(value)} for name, value in pairs.items()]
            tables.setdefault(table, []).extend(rows)
        for table in (models.SqlMetric, models.SqlLatestMetric):
            point = key | {"timestamp": run["ended_ms"], "step": 0, "is_nan": False}
            rows = [point | {"key": name, "value": value} for name, value in run["metrics"].items()]
            tables.setdefault(table, []).extend(rows)
    with sqlalchemy.create_engine(url).begin() as connection:
        for table, rows in tables.items():
            connection.execute(sqlalchemy.insert(table), rows)


def main() -> None:
    folder = Path(sys.argv[1])
    url = f"sqlite:///{folder}/mlflow.db"
    client = mlflow.MlflowClient(url)
    client.get_experiment("0")
    store(url, json.loads((folder / "runs.json").read_text()))
    print(mlflow.__version__, flush=True)
    for line in sys.stdin:
        start = time.perf_counter()
        found = client.search_runs(["0"], **json.loads(line))
        seconds = time.perf_counter() - start
        print(json.dumps([seconds, [run.info.run_name for run in found]]), flush=True)


if __name__ == "__main__":
    main()
