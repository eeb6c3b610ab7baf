"""Running a coroutine from ordinary code, and from a notebook, whose own event loop is already running."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from anyio.from_thread import start_blocking_portal
from threadpoolctl import threadpool_limits

from pulse_utils.errors import first_error

T = TypeVar("T")


def run_async(function: Callable[..., Awaitable[T]], *arguments: Any) -> T:
    """An error comes out of the groups that task groups wrap it in. An interrupt stops the coroutine."""
    with threadpool_limits(1), start_blocking_portal() as portal:
        task = portal.start_task_soon(function, *arguments)
        try:
            return task.result()
        except BaseException as error:
            task.cancel()
            raise first_error(error) from first_error(error).__cause__
