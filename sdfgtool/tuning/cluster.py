"""Runs jobs on the workers of a Dask cluster that the user has started."""

from __future__ import annotations

import logging
import os
import shutil
import sys
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import dask
import orjson
from distributed import Client, WorkerPlugin, get_worker

from sdfgtool.errors import BadArgument, MissingFromMachine
from sdfgtool.settings import current_settings
from sdfgtool.tuning.jobs import Job
from sdfgtool.tuning.workshop import Pool, Workshop, scratch_folder

_SECONDS_TO_CONNECT = 10
_FOR_BUILDS = ("threads", "compiler", "flags", "blas", "nvcc", "hipcc")


@dataclass
class _Opening(WorkerPlugin):  # type: ignore[misc]
    """Dask gives a plug-in to each worker once, also to one that joins or restarts later."""

    name: str
    variables: Mapping[str, str]
    recursion_limit: int

    def setup(self, worker: Any) -> None:
        sys.setrecursionlimit(max(self.recursion_limit, sys.getrecursionlimit()))
        for_dask = dask.config.get("distributed.nanny.pre-spawn-environ")  # It limits OpenMP to one thread.
        inherited = {name: value for name, value in os.environ.items() if str(for_dask.get(name)) != value}
        self.workshop = Workshop(Path(worker.local_directory, self.name), inherited | dict(self.variables))

    def teardown(self, worker: Any) -> None:
        self.workshop.close()
        shutil.rmtree(self.workshop.folder, ignore_errors=True)


@dataclass
class _Delivery(WorkerPlugin):  # type: ignore[misc]
    name: str
    files: dict[str, bytes] = field(repr=False)

    def setup(self, worker: Any) -> None:
        (folder := Path(worker.local_directory, self.name)).mkdir(parents=True, exist_ok=True)
        while self.files:
            name, content = self.files.popitem()
            (folder / name).write_bytes(content)


def _work(opening: str, job: Job, seconds: float) -> Any:
    return get_worker().plugins[opening].workshop.run(job, seconds)


class Cluster:
    def __init__(self, client: Client, folder: Path) -> None:
        self.folder, self.client, self.executor = folder, client, client.get_executor(pure=False)
        self.plugins: list[str] = []
        self._slots, self._counted = 0, 0.0

    def open(self) -> None:
        variables = current_settings().as_variables(_FOR_BUILDS)
        self._register(_Opening(self.folder.name, variables, sys.getrecursionlimit()))

    def hand_out(self, study: str) -> None:
        files = {each.name: each.read_bytes() for each in (self.folder / study).iterdir()}
        shutil.rmtree(self.folder / study)
        self._register(_Delivery(f"{self.folder.name}/{study}", files))

    def _register(self, plugin: _Opening | _Delivery) -> None:
        self.plugins.append(plugin.name)
        with _as_message("the workers cannot take the job; each needs this version of sdfgtool"):
            self.client.register_plugin(plugin)

    def slots(self) -> int:
        if time.monotonic() > self._counted + 1:
            with _as_message("the scheduler is gone"):
                self._slots, self._counted = sum(self.client.nthreads().values()), time.monotonic()
        return self._slots

    def submit(self, job: Job, seconds: float) -> Future[Any]:
        with _as_message("the scheduler is gone"):
            future: Future[Any] = self.executor.submit(_work, self.folder.name, job, seconds)
        return future

    def close(self) -> None:
        with suppress(Exception):  # The scheduler may be gone.
            self.executor.shutdown(wait=False)
            for name in reversed(self.plugins) if self.client.status == "running" else ():
                self.client.unregister_worker_plugin(name)
        with suppress(Exception):
            self.client.close()


@contextmanager
def _as_message(what: str) -> Iterator[None]:
    """Dask's errors have no common base."""
    try:
        yield
    except Exception as error:
        raise MissingFromMachine(
            f"{what}: {str(error).strip().partition(chr(10))[0] or type(error).__name__}"
        ) from None


@contextmanager
def cluster_at(address: str) -> Iterator[Pool]:
    """`address` is a scheduler's, or the file that it has written with `--scheduler-file`."""
    if Path(address).is_file():
        with _as_message(f"{address} is no file of a Dask scheduler"):
            address = str(orjson.loads(Path(address).read_bytes())["address"] or "")
    if not address.strip():  # Dask would start a cluster of its own.
        raise BadArgument("--scheduler needs an address, such as tcp://head:8786")
    for name in ("distributed", "distributed.client"):  # What matters reaches the user as one message.
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    with scratch_folder() as folder:
        with _as_message(f"cannot reach a Dask scheduler at {address}"):
            cluster = Cluster(Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False), folder)
        try:
            cluster.open()
            yield cluster
        finally:
            cluster.close()
