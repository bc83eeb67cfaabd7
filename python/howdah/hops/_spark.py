"""What hops took from the caller's Spark session, if there is one."""

from __future__ import annotations

import functools
import os
import sys
import time
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

_OWN_APP_ID = f"local-{int(time.time() * 1000)}"  # as Spark names one that has no cluster


def is_session(value: object) -> bool:
    return any(kind.__name__ in ("SparkSession", "SparkContext") for kind in type(value).__mro__)


def may_come_first(function: Callable[..., T]) -> Callable[..., T]:
    """Early releases took the session before all else. The function gets it as `spark`."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> T:
        if args and is_session(args[0]):
            return function(*args[1:], spark=args[0], **kwargs)
        return function(*args, **kwargs)

    return call


def context_of(spark: Any) -> Any:
    """The SparkContext of a session, or else the active one, or None."""
    kind = getattr(sys.modules.get("pyspark"), "SparkContext", None)
    return getattr(spark, "sparkContext", spark) or getattr(kind, "_active_spark_context", None)


def setting(spark: Any, name: str) -> str | None:
    sc = context_of(spark)
    return sc.getConf().get(name) if sc else None


def app_id(spark: Any) -> str:
    sc = context_of(spark)
    return str(sc.applicationId) if sc else os.environ.get("HOWDAH_RUN_ID", _OWN_APP_ID)
