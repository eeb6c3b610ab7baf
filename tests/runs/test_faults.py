"""Faults of the server, the process and the disk. After each, the run ends as an unbroken one would."""

import errno
import json
import os
import signal
import threading
import time
from contextlib import ExitStack
from email.utils import formatdate
from functools import partial
from pathlib import Path

import anyio
import pytest
from jupyter_client.manager import start_new_kernel

from pulse_utils import PulseError
from pulse_utils.runs import Experiment, Run
from pulse_utils.study import save_study
from tests.support.messages_server import broken, error, investigate, reply, thinking
from tests.support.processes import kill_at_every_request, running
from tests.support.provider_servers import ChatCompletions, ProviderServer, Responses
from tests.support.runs import contents
from tests.support.studies import changed


@pytest.fixture
def waits(monkeypatch):
    """The SDK's waits between tries, which take no time here."""
    waited, sleep = [], anyio.sleep

    async def skip(seconds):
        waited.extend([seconds] if seconds else [])
        await sleep(0)

    monkeypatch.setattr(anyio, "sleep", skip)
    return waited


@pytest.mark.parametrize("fault", [*(error(status, "Not now") for status in (408, 429, 500, 503, 529)), broken(None)])
def test_a_passing_fault_is_tried_again_and_leaves_no_trace(experiment, server, tmp_path, waits, fault):
    unbroken = experiment(output_dir=tmp_path / "unbroken", max_surveys=1).run()
    server.script = [fault]
    assert contents(experiment(max_surveys=1, timeout_s=3).run()) == contents(unbroken)
    assert waits


@pytest.mark.parametrize(
    "fault",
    [
        *(broken(body) for body in (b'{"id": "msg', b"<html>", b"{}", b"[]", b'{"content": [], "usage": {}}')),
        broken(None, delay_s=4),
    ],
)
def test_a_reply_that_is_broken_or_late_is_tried_again_and_counted_at_an_estimate(
    experiment, server, tmp_path, waits, fault
):
    one = partial(experiment, participants="P001", max_surveys=1, timeout_s=3, max_tokens=500)
    (unbroken,) = one(output_dir=tmp_path / "unbroken").run().records()
    server.script = [fault]
    (record,) = one().run().records()
    assert (record.steps, record.reflection) == (unbroken.steps, unbroken.reflection)
    lost = {name: count - getattr(unbroken.usage, name) for name, count in record.usage}
    assert (lost["requests"], lost["input_tokens"]) == (1, len(json.dumps(server.turns[0], ensure_ascii=False)) // 4)
    # Of a reply that never came, nothing is known but its limit.
    assert lost["output_tokens"] == 500 if fault["delay_s"] else lost["output_tokens"] in range(1, 10)


def test_waits_double_unless_the_server_names_one(experiment, server, waits):
    dated = error(503, "Later", {"retry-after": formatdate(time.time() + 100, usegmt=True)})
    server.script = [error(529, "Busy", {"x": "y"})] * 3 + [error(429, "Slow down", {"retry-after": "17"}), dated]
    experiment(concurrency=1).run()
    assert waits[:3] == pytest.approx([0.44, 0.88, 1.75], rel=0.15)
    assert waits[3] == 17 and 40 < waits[4] <= 100


def test_an_outage_stops_the_run_and_fails_no_survey(experiment, server, waits):
    server.policy = lambda request: investigate(request) if len(server.requests) < 6 else broken(None)
    with pytest.raises(PulseError, match=r"That was try 31.* running again resumes"):
        experiment().run()
    assert 40 < sum(waits) < 1000
    assert {record.status for record in experiment().records()} == {"ok"}


@pytest.mark.parametrize(
    ("fault", "fix"),
    [
        (error(401, "invalid x-api-key"), "Check the key"),
        (error(404, "model: claude-nope"), "Check model"),
        (error(400, "Your credit balance is too low to access the API."), "Add credit"),
        (error(429, "The monthly threshold was crossed.", code="enforced_spend_limit_reached"), "Add credit"),
        (error(503, "Down for the night", {"retry-after": "30000"}), "wait of 30000 s"),
    ],
)
def test_a_wrong_key_model_or_empty_account_stops_at_once(experiment, server, fault, fix):
    server.policy = lambda _: fault
    with pytest.raises(PulseError, match=f"^[^\n{{]*{fix}[^\n]*$"):
        experiment(concurrency=1).run()
    assert len(server.requests) == 1


def test_after_a_full_disk_nothing_is_paid_for_twice(experiment, server, tmp_path, monkeypatch):
    unbroken, opened = experiment(output_dir=tmp_path / "unbroken").run(), Path.open
    n_requests = len(server.requests)

    def filling(path, mode="r", *arguments, **options):
        if mode == "ab" and path.parent.name == "records" and path.exists():
            with opened(path, mode) as file:
                file.write(b'{"participant_id": "half')
            raise OSError(errno.ENOSPC, "No space left on device")
        return opened(path, mode, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", filling)
        with pytest.raises(PulseError, match=r"No space left on device.* Make room"):
            experiment().run()
    assert contents(experiment().run()) == contents(unbroken)
    assert len(server.requests) == 2 * n_requests


def with_thoughts(request):
    return reply(thinking("Hm."), *investigate(request)["content"])


@pytest.mark.parametrize("way", ["kill -9", "ctrl-c", "kernel interrupt"])
def test_a_stopped_process_resumes_and_repeats_only_the_requests_in_flight(experiment, cohort, server, tmp_path, way):
    server.policy = with_thoughts
    unbroken = experiment(condition="auto_multi", output_dir=tmp_path / "unbroken").run()
    n_requests, reached, stopped = len(server.requests), threading.Event(), threading.Event()

    def hanging(request):
        if len(server.requests) > n_requests + 8:
            reached.set()
            stopped.wait(60)
        return with_thoughts(request)

    server.policy = hanging
    save_study(cohort, tmp_path / "study")
    parameters = server.settings | {"output_dir": str(tmp_path), "min_surveys": 1, "n_evaluated": 2, "max_surveys": 3}
    code = f"from pulse_utils.runs import Experiment; Experiment({str(tmp_path / 'study')!r}, **{parameters!r}).run()"
    with ExitStack() as ending:
        if way == "kernel interrupt":
            process, client = start_new_kernel(startup_timeout=120)
            ending.callback(process.shutdown_kernel, now=True)
            ending.callback(client.stop_channels)
            client.execute(code)
        else:
            process = ending.enter_context(running(code, tmp_path))
        ending.callback(stopped.set)
        assert reached.wait(120)
        with pytest.raises(PulseError, match="another process is running this"):
            experiment(condition="auto_multi").run()
        if way == "kernel interrupt":
            process.interrupt_kernel()
            # A kernel that was slow to start may first answer a repeated request for its details.
            while (message := client.get_shell_msg(timeout=30))["msg_type"] != "execute_reply":
                pass
            assert message["content"]["ename"] == "KeyboardInterrupt"
        else:
            os.kill(process.pid, signal.SIGKILL if way == "kill -9" else signal.SIGINT)
            process.join(30)
            assert process.exitcode not in (None, 0)
        stopped.set()
        resumed = experiment(condition="auto_multi").run()  # The kernel is still alive, and must have let go.
    assert contents(resumed) == contents(unbroken)
    assert resumed.predictions().equals(unbroken.predictions())
    assert len(server.requests) <= 2 * n_requests + 2  # one for each of the two participants


@pytest.mark.parametrize("kind", [ProviderServer, ChatCompletions, Responses], ids=lambda kind: kind.provider)
def test_a_kill_at_any_request_gives_the_same_records_and_log(cohort, tmp_path, kind):
    save_study(changed(cohort, sensing={}), "study")
    with kind() as server:
        server.policy = with_thoughts
        parameters = server.settings | {"study": "study", "participants": "P001", "max_surveys": 2}
        unbroken = Experiment(**parameters, output_dir="unbroken").run(progress=False)
        code = f"from pulse_utils.runs import Experiment; Experiment(**{parameters!r}, output_dir='out').run()"
        assert kill_at_every_request(server, code, tmp_path) == 6
    killed = Run(tmp_path / "out/runs" / unbroken.folder.name)
    assert contents(killed) == contents(unbroken)
    assert killed.path_of("P001", "replies").read_bytes() == unbroken.path_of("P001", "replies").read_bytes()
    assert len(server.requests) == 6 + 2 * 6
