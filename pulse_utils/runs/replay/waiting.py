"""Running a coroutine from ordinary code, and from a notebook, whose own event loop is already running."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from anyio.from_thread import start_blocking_portal
from threadpoolctl import threadpool_limits

T = TypeVar("T")


def run_async(function: Callable[..., Awaitable[T]], *arguments: Any) -> T:
    """An error comes out of the groups that task groups wrap it in. An interrupt stops the coroutine."""
    with threadpool_limits(1), start_blocking_portal() as portal:
        task = portal.start_task_soon(function, *arguments)
        try:
            return task.result()
        except BaseException as error:
            task.cancel()
            while isinstance(error, BaseExceptionGroup):
                error = error.exceptions[0]
            raise error from error.__cause__
