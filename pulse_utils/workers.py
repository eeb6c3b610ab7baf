"""One way to spread work that is bound by the processor: in this process, over several, or over a Dask cluster."""

import os
import signal
import sys
import warnings
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

import cloudpickle
import psutil
from anyio.from_thread import start_blocking_portal
from joblib import Parallel, cpu_count, delayed
from joblib.externals.loky import BrokenProcessPool
from threadpoolctl import ThreadpoolController

from pulse_utils.errors import RESUMES, PulseError, first_error

AHEAD = 4  # tasks for each of a cluster's workers, so that neither items nor results pile up
Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Workers:
    """`n` processes on this machine, or else the cluster of a Dask `scheduler`: its address, or its file."""

    n: int = 1
    scheduler: str | None = None

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """The results in order. A task may run twice."""
        if self.scheduler:
            yield from _on_a_cluster(self.scheduler, cloudpickle.dumps(function), items)
        elif self.n > 1:
            yield from _in_processes(self.n, cloudpickle.dumps(function), items)
        else:
            with one_thread():
                yield from map(function, items)


def one_thread() -> AbstractContextManager[Any]:
    """The matrices are small, so threads slow them down. They could also change the last digit of a sum."""
    return _thread_pools(len(sys.modules)).limit(limits=1)


@lru_cache(1)
def _thread_pools(n_modules: int) -> ThreadpoolController:
    """Finding them is slow, and only an import brings a new one."""
    return ThreadpoolController()


def processes_that_fit() -> int:
    """One for each core, as far as the free memory has room for twice this process's size in each."""
    return max(1, min(cpu_count(), psutil.virtual_memory().available // (2 * psutil.Process().memory_info().rss)))


def _work(function: bytes, item: bytes, folder: Path | None = None) -> Any:
    if folder:
        os.chdir(folder)  # A process stays for the next map, which may start elsewhere.
    work, given = cloudpickle.loads(function), cloudpickle.loads(item)
    with one_thread():
        return work(given)


def _in_processes(n: int, function: bytes, items: Iterable[Any]) -> Iterator[Any]:
    ignore_ctrl_c = {"initializer": signal.signal, "initargs": (signal.SIGINT, signal.SIG_IGN)}
    pool = Parallel(n, return_as="generator", batch_size=1, idle_worker_timeout=60, **ignore_ctrl_c)
    try:
        with warnings.catch_warnings():
            # It tells of tasks that an error cancelled, and of workers that it replaced by itself.
            warnings.filterwarnings("ignore", module="joblib")
            yield from pool(delayed(_work)(function, cloudpickle.dumps(item), Path.cwd()) for item in items)
    except BrokenProcessPool:
        raise PulseError(f"workers: a process died, perhaps for lack of memory. Lower workers. {RESUMES}") from None


def _on_a_cluster(scheduler: str, function: bytes, items: Iterable[Any]) -> Iterator[Any]:
    """Not through joblib's Dask backend, which waits for ever on a lost task, and lets unread results pile up."""
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise PulseError("scheduler needs Dask. Install it with: pip install 'pulse-utils[cluster]'") from None
    place: dict[str, Any] = {"scheduler_file" if Path(scheduler).is_file() else "address": scheduler}
    try:
        client = Client(**place, set_as_default=False, timeout=10)
    except (OSError, ValueError):
        raise PulseError(f"scheduler: nothing answers at {scheduler}. Start the cluster, or fix the address.") from None
    with client, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        # As a task, and not scattered, so that the scheduler can hand it out again when a worker dies.
        shared, waiting = client.submit(bytes, function, pure=False), deque[Any]()
        try:
            for item in items:
                waiting.append(client.submit(_work, shared, cloudpickle.dumps(item), pure=False))
                if len(waiting) > AHEAD * max(1, len(client.nthreads())):
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()
        except (KilledWorker, CancelledError):
            raise PulseError(f"scheduler: the cluster at {scheduler} lost a task. Check it, and run again.") from None


def run_async(function: Callable[..., Awaitable[Result]], *arguments: Any) -> Result:
    """Run a coroutine, also from a notebook, whose own event loop is running already. An interrupt stops it."""
    with one_thread(), start_blocking_portal() as portal:
        task = portal.start_task_soon(function, *arguments)
        try:
            return task.result()
        except BaseException as error:
            task.cancel()
            raise first_error(error) from first_error(error).__cause__
