"""Opens an executor: in this process, or on a running Ray cluster. st never starts a cluster."""

import logging
import os
import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager

from st.batch.executors.base import Executor, WorkerFactory
from st.batch.executors.local import LocalExecutor
from st.errors import ConfigError, Setting
from st.pipeline.config import SystemConfig
from st.utils.extras import require_extra

_HOST_AND_PORT = re.compile(r"\[?([\w.:-]+)\]?:(\d{1,5})")
_CONNECT_TIMEOUT_S = 10
_RAY_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Otherwise Ray finds this machine's address from the route to a public DNS server. The node supplies it.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_NUM_REDIS_GET_RETRIES": "2",  # while connecting
}


@contextmanager
def open_executor[D](
    cluster: str | None, config: SystemConfig, create_worker: WorkerFactory[D]
) -> Iterator[Executor[D]]:
    """Open an executor on `cluster`, which is HOST:PORT or "auto", or in this process if it is None."""
    if cluster is None:
        yield LocalExecutor(config, create_worker)
        return
    with _connect_to_cluster(cluster):
        from st.batch.executors.ray_cluster import RayExecutor

        yield RayExecutor(config, create_worker)


@contextmanager
def _connect_to_cluster(address: str) -> Iterator[None]:
    """Connect to Ray at `address`. The workers exit when the block ends, or when this process does."""
    require_extra("cluster")
    if address == "auto":
        address = os.environ.get("RAY_ADDRESS") or address
    if address != "auto":
        _check_reachable(address)
    os.environ.update(_RAY_ENVIRONMENT)  # Ray reads these when it is imported
    import ray

    # Ray prints every worker death in the cluster among the results, and no setting disables that.
    ray._private.worker.print_to_stdstream = lambda data, ignore_prefix: None
    try:
        ray.init(address, log_to_driver=False, logging_level=logging.CRITICAL)
    except (ConnectionError, RuntimeError) as error:
        reason = " ".join(str(error).split()).partition(". ")[0].rstrip(".")
        raise ConfigError(
            f"Cannot join a Ray cluster at {address} ({reason}): "
            "check that `ray start` has been run on this machine, and the token."
        ) from None
    try:
        yield
    finally:
        ray.shutdown()


def _check_reachable(address: str) -> None:
    """Raise ConfigError unless `address` accepts a TCP connection.

    Ray itself would start a cluster for some names, and is slow to time out on the others.
    """
    if not (match := _HOST_AND_PORT.fullmatch(address)):
        raise ConfigError(
            t"Give {Setting('cluster')} the HOST:PORT of a Ray cluster's head, or auto, not {address!r}."
        )
    try:
        socket.create_connection((match[1], int(match[2])), _CONNECT_TIMEOUT_S).close()
    except (OSError, UnicodeError) as error:
        raise ConfigError(
            t"No Ray cluster answers at {address} ({error}): check {Setting('cluster')}."
        ) from None
