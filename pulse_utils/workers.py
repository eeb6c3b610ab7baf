"""One way to spread work that is bound by the processor: in this process, over several, or over a Dask cluster."""

import signal
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import Any, TypeVar
from uuid import uuid4

import cloudpickle
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor
from threadpoolctl import threadpool_limits

from pulse_utils.errors import PulseError

IDLE_S = 60
AHEAD = 4  # tasks for each worker, so that neither items nor results pile up
Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Workers:
    """`n` processes on this machine, or else the cluster of a Dask `scheduler`: its address, or its file."""

    n: int = 1
    scheduler: str | None = None

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """The results in order. A worker keeps `function`, and all it holds, between tasks. A task may run twice."""
        if self.n == 1 and not self.scheduler:
            # The matrices are small, so threads slow them down. They could also change the last digit of a sum.
            with threadpool_limits(1):
                yield from map(function, items)
            return
        shared = uuid4().hex, cloudpickle.dumps(function)
        with _cluster(self.scheduler, *shared) if self.scheduler else _processes(self.n, *shared) as (submit, size):
            waiting: deque[Callable[[], Result]] = deque()
            for item in items:
                waiting.append(submit(cloudpickle.dumps(item)))
                if len(waiting) > AHEAD * size():
                    yield waiting.popleft()()
            while waiting:
                yield waiting.popleft()()


# A way to submit an item, which returns the wait for its result, and the number of workers.
Pool = Iterator[tuple[Callable[[bytes], Callable[[], Any]], Callable[[], int]]]


@lru_cache(1)
def _pool(n: int, _working_directory: Path) -> ProcessPoolExecutor:
    """Processes take seconds to start, so they stay for the next map. Idle for long, or orphaned, they leave."""
    return ProcessPoolExecutor(n, timeout=IDLE_S, initializer=_leave_ctrl_c_to_the_parent)


def _leave_ctrl_c_to_the_parent() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)


@contextmanager
def _processes(n: int, key: str, packed: bytes) -> Pool:
    pool, sent = _pool(n, Path.cwd()), count()

    def submit(item: bytes) -> Callable[[], Any]:
        # A task cannot choose its process, so the first ones all carry the function, which may be large.
        task = pool.submit(_work, key, packed if next(sent) < AHEAD * n else None, item)

        def result() -> Any:
            with suppress(_NotKeptError):
                return task.result()
            return pool.submit(_work, key, packed, item).result()

        return result

    try:
        yield submit, lambda: n
    except BaseException as error:
        _pool.cache_clear()
        # The pool's own kill_workers prints a traceback when tasks are waiting.
        for process in list((pool._processes or {}).values()):
            process.terminate()
        pool.shutdown()
        if isinstance(error, BrokenProcessPool):
            fix = "Lower workers, and run again."
            raise PulseError(f"workers: a process died, perhaps for lack of memory. {fix}") from None
        raise


@contextmanager
def _cluster(scheduler: str, key: str, packed: bytes) -> Pool:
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
        shared = client.submit(bytes, packed, pure=False)
        try:
            yield (
                lambda item: client.submit(_work, key, shared, item, pure=False).result,
                lambda: len(client.nthreads()) or 1,
            )
        except (KilledWorker, CancelledError):
            raise PulseError(f"scheduler: the cluster at {scheduler} lost a task. Check it, and run again.") from None


class _NotKeptError(Exception):
    """This worker has not been sent the function."""


_KEPT: dict[str, Any] = {}
_ONE_AT_A_TIME = threading.Lock()  # A Dask worker may have threads, and its tasks share what it keeps.


def _work(key: str, function: bytes | None, item: bytes) -> Any:
    with _ONE_AT_A_TIME:
        if key not in _KEPT:
            if function is None:
                raise _NotKeptError
            _KEPT.clear()
            _KEPT[key] = cloudpickle.loads(function)
        given = cloudpickle.loads(item)
        with threadpool_limits(1):
            return _KEPT[key](given)
