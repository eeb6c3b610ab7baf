"""Executing notebooks side by side. A kernel serves one after another, so that it imports the libraries only once."""

import errno
import os
import re
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

import anyio
import zmq
from jupyter_client.asynchronous.client import AsyncKernelClient
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, DeadKernelError
from nbformat import NotebookNode
from tqdm import tqdm

from pulse_utils.errors import RESUMES, PulseError
from pulse_utils.workers import run_async

BAR = r"\r[^\r\n]*?\|[^\r\n]*?\]|\r *|\x1b\[A"  # as tqdm draws one, wipes it, or moves up to it
# Frozen, the libraries are not searched for garbage again and again.
WARM_UP = "import gc, pulse_utils.notebook; gc.freeze()"
FORGET = """
from pulse_utils.notebook import section
section()  # in case the notebook ended in one that was left out
import matplotlib.pyplot as plt
plt.close("all")
get_ipython().reset()
__import__("gc").collect()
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
    waiting, done, running = list(jobs), set[Job](), dict[str, str]()

    def tell(name: str, text: str) -> None:
        """What a kernel wrote to stderr: a bar's latest figures go into ours, and the rest above it."""
        if bars := re.findall(r"\r([^\r\n|]*)\|[^\r\n]*\|([^\r\n]*\])", text):
            running[name] = f"{name} ({''.join(bars[-1])})"
        if said := re.sub(BAR, "", text).strip():
            bar.write(said, file=bar.fp)
        bar.set_description_str(", ".join(running.values()))

    async def next_job() -> Job | None:
        while waiting:
            if job := next((job for job in waiting if done.issuperset(job.after)), None):
                waiting.remove(job)
                return job
            await anyio.sleep(0.05)
        return None

    async def work() -> None:
        job = await next_job()
        while job:
            async with _kernel(job.notebook) as kernel:
                while job:
                    running[job.name] = job.name
                    tell(job.name, "")
                    try:
                        await _Client(job, kernel, tell).run()
                    finally:
                        keep(job)
                    kernel.execute(FORGET, silent=True)
                    done.add(job)
                    del running[job.name]
                    bar.update()
                    last, job = job, await next_job()
                    if last.is_users or (job and job.is_users):
                        break

    async def side_by_side() -> None:
        async with anyio.create_task_group() as tasks:
            for _ in range(n_kernels):
                tasks.start_soon(work)

    shape = "{n} of {total} steps done in {elapsed}. {desc}"
    with tqdm(total=len(jobs), bar_format=shape, dynamic_ncols=True) as bar:
        run_async(side_by_side)
        bar.set_description_str("")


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

    def __init__(self, job: Job, kernel: AsyncKernelClient, tell: Callable[[str, str], None]) -> None:
        super().__init__(job.notebook, record_timing=False, coalesce_streams=True)
        self.kc, self._name, self._tell, self._is_users = kernel, job.name, tell, job.is_users

    def output(self, outs: list[NotebookNode], msg: dict[str, Any], *more: Any) -> NotebookNode | None:
        if msg["content"].get("name") == "stderr":
            self._tell(self._name, msg["content"]["text"])
            msg["content"]["text"] = re.sub(BAR, "", msg["content"]["text"]).lstrip()
            if not msg["content"]["text"]:
                return None
        return super().output(outs, msg, *more)

    async def run(self) -> None:
        try:
            for place, cell in enumerate(self.nb.cells):
                await self.async_execute_cell(cell, place, self.code_cells_executed + 1)
        except DeadKernelError:
            await anyio.lowlevel.checkpoint()  # nbclient takes being cancelled for a death too.
            raise PulseError(f"{self._name} was stopped, by Ctrl-C or for lack of memory. {RESUMES}") from None
        except CellExecutionError as error:
            if error.ename == PulseError.__name__:
                raise PulseError(f"{self._name}: " * self._is_users + error.evalue) from None
            if error.ename.endswith("MemoryError"):
                raise MemoryError from None
            if error.evalue.startswith(f"[Errno {errno.ENOSPC}]"):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)) from None
            place_of = f"notebooks/{self._name}.ipynb, cell {self.code_cells_executed}"
            raise PulseError(f"{place_of}: {error.ename}: {error.evalue}. Open it in output_dir to see more.") from None
