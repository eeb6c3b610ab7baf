"""Executing notebooks side by side. A kernel serves one after another, so that it imports the libraries only once."""

import errno
import os
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

import anyio
import zmq
from jupyter_client.asynchronous.client import AsyncKernelClient
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, DeadKernelError
from nbformat import NotebookNode

from pulse_utils.errors import RESUMES, PulseError
from pulse_utils.supplement.progress import Progress
from pulse_utils.workers import run_async

# Frozen, the libraries are not searched for garbage again and again.
WARM_UP = "import gc, pulse_utils.notebook; gc.freeze()"
FORGET = """
from pulse_utils.notebook import section
section()  # in case the notebook ended in one that was left out
import matplotlib.pyplot as plt
plt.close("all")
get_ipython().reset()
import gc
gc.collect(), gc.freeze()
"""


@dataclass(eq=False)
class Job:
    """A `notebook` to execute in place, once the jobs that it comes `after` are done.

    One that `is_users` may change anything in its kernel, so it gets a kernel of its own.
    """

    name: str
    notebook: NotebookNode
    parameters: dict[str, Any] | None = None  # Without these, it is PULSE's own errand, and gets no page.
    is_users: bool = False
    after: list["Job"] = field(default_factory=list)


def execute_all(jobs: list[Job], n_kernels: int, keep: Callable[[Job], None]) -> None:
    """Execute the `jobs` in `n_kernels` at once, and `keep` each as it ends. The first that fails stops the others."""
    waiting, done = list(jobs), set[Job]()

    async def next_job() -> Job | None:
        while waiting:
            if job := next((job for job in waiting if done.issuperset(job.after)), None):
                waiting.remove(job)
                return job
            await anyio.sleep(0.05)
        return None

    async def work() -> None:
        is_shared = False  # whether there is a kernel that has run only PULSE's own notebooks
        async with AsyncExitStack() as kernels:
            while job := await next_job():
                if job.is_users or not is_shared:
                    await kernels.aclose()
                    kernel, is_shared = await kernels.enter_async_context(_kernel(job.notebook)), not job.is_users
                progress.tell(job.name)
                try:
                    await _Client(job, kernel, progress).run()
                finally:
                    keep(job)
                kernel.execute(FORGET, silent=True)
                done.add(job)
                progress.finish(job.name)

    async def side_by_side() -> None:
        async with anyio.create_task_group() as tasks:
            for _ in range(n_kernels):
                tasks.start_soon(work)

    with Progress(len(jobs)) as progress:
        run_async(side_by_side)


@asynccontextmanager
async def _kernel(notebook: NotebookNode) -> AsyncIterator[AsyncKernelClient]:
    manager = AsyncKernelManager(
        kernel_name=notebook.metadata.get("kernelspec", {}).get("name", "python3"),
        # Outputs hold personal data, and on a shared machine others can listen on loopback.
        transport_encryption="auto" if zmq.has("curve") else "disabled",
    )
    # Shut down by Ctrl-C, a kernel would log a traceback. Its history would keep the parameters on disk.
    await manager.start_kernel(extra_arguments=["--IPKernelApp.log_level=CRITICAL", "--HistoryManager.enabled=False"])
    kernel = manager.client()
    try:
        kernel.start_channels()
        await kernel.wait_for_ready()
        kernel.allow_stdin = False
        kernel.execute(WARM_UP, silent=True)
        yield kernel
    finally:
        with anyio.CancelScope(shield=True):
            await manager.shutdown_kernel(now=True)
        kernel.stop_channels()


class _Client(NotebookClient):
    """It passes on what the kernel writes to stderr, and stores that without the progress bars."""

    def __init__(self, job: Job, kernel: AsyncKernelClient, progress: Progress) -> None:
        super().__init__(job.notebook, record_timing=False, coalesce_streams=True)
        self.kc, self._job, self._progress = kernel, job, progress

    def output(self, outs: list[NotebookNode], msg: dict[str, Any], *more: Any) -> NotebookNode | None:
        if msg["content"].get("name") == "stderr":
            msg["content"]["text"] = self._progress.tell(self._job.name, msg["content"]["text"])
            if not msg["content"]["text"]:
                return None
        return super().output(outs, msg, *more)

    async def run(self) -> None:
        name = self._job.name
        try:
            for place, cell in enumerate(self.nb.cells):
                await self.async_execute_cell(cell, place, self.code_cells_executed + 1)
        except DeadKernelError:
            await anyio.lowlevel.checkpoint()  # nbclient takes being cancelled for a death too.
            raise PulseError(f"{name} was stopped, by Ctrl-C or for lack of memory. {RESUMES}") from None
        except CellExecutionError as error:
            if error.ename == PulseError.__name__:
                raise PulseError(f"{name}: " * self._job.is_users + error.evalue) from None
            if error.ename.endswith("MemoryError"):
                raise MemoryError from None
            if error.evalue.startswith(f"[Errno {errno.ENOSPC}]"):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)) from None
            place_of = f"notebooks/{name}.ipynb, cell {self.code_cells_executed}"
            raise PulseError(f"{place_of}: {error.ename}: {error.evalue}. Open it in output_dir to see more.") from None
