"""A real process that can be killed. It is forked from a server that has done the imports, which saves seconds."""

import itertools
import json
import multiprocessing
import signal
from contextlib import contextmanager

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(["pulse_utils.supplement", "anthropic", "openai", "mcp"])
# A test runner's worker may ignore Ctrl-C, and its children would too.
SET_UP = """
import os, signal
signal.signal(signal.SIGINT, signal.default_int_handler)
os.chdir(folder)
os.dup2(os.open("stderr.txt", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
"""


@contextmanager
def running(code, folder):
    """Run Python code in a folder, where `stderr.txt` gets its errors."""
    process = FORKS.Process(target=exec, args=(SET_UP + code, {"folder": str(folder)}))
    process.start()
    try:
        yield process
    finally:
        process.kill()
        process.join()


def kill_at_every_request(server, code, folder):
    """Run the code until it ends by itself. Each request kills it the first time that it is sent. Returns the kills."""
    policy, seen = server.policy, set()

    def killing(request):
        if (key := json.dumps(request)) not in seen:
            seen.add(key)
            process.kill()
        return policy(request)

    server.policy = killing
    for n_kills in itertools.count():
        with running(code, folder) as process:
            process.join(120)
        if process.exitcode != -signal.SIGKILL or n_kills > len(seen):
            assert process.exitcode == 0, (folder / "stderr.txt").read_text("utf-8")
            return n_kills
    return None
