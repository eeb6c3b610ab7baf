"""What `send` promises its caller, through each of the two SDKs."""

import time

import anyio
import pytest

from pulse_utils import PulseError
from pulse_utils.models.backend import ModelSettings
from pulse_utils.models.connection import RejectedError, connect, provider_of
from tests.support.messages_server import broken, error, investigate
from tests.support.provider_servers import ChatCompletions, ProviderServer

LATE = broken(None, delay_s=3)


@pytest.fixture(params=[ProviderServer, ChatCompletions], ids=lambda kind: kind.provider)
def server(request):
    with request.param() as running:
        yield running


@pytest.fixture
def lost():
    return []


@pytest.fixture
def send(server, lost):
    """Ask for a note. The server gives each of `faults`, and then answers."""

    def run(*faults, note_lost=lost.append, max_retries=None, deadline_s=None, **parameters):
        settings, script = ModelSettings(**server.settings | parameters), list(faults)
        server.policy = lambda request: script.pop(0) if script else investigate(request)

        async def ask():
            async with connect(settings) as connection:
                with anyio.move_on_after(deadline_s):
                    request = provider_of(settings).note_request("Write a note.", settings)
                    return await connection.send(request, note_lost, max_retries)

        return anyio.run(ask)

    return run


HALF_A_REPLY = broken(b'{"id":', headers={"content-length": "99", "connection": "close"})


@pytest.mark.parametrize("fault", [broken(b"<html>"), HALF_A_REPLY, LATE], ids=["broken", "half", "late"])
def test_each_try_that_may_be_billed_is_noted(send, lost, fault):
    assert send(error(500, "Down"), fault, timeout_s=1).text.startswith("Note")
    assert [usage.requests for usage in lost] == [1]


@pytest.mark.parametrize("fault", [broken(b"<html>"), LATE], ids=["broken", "late"])
def test_an_error_from_noting_a_loss_ends_the_tries_and_comes_out_unchanged(send, server, fault):
    spent = PulseError("The budget is spent.")

    def note_lost(_):
        raise spent

    with pytest.raises(PulseError) as raised:
        send(fault, note_lost=note_lost, timeout_s=1)
    assert raised.value is spent and len(server.sent) == 1


def test_a_reply_that_is_always_lost_is_bought_four_times_at_most(send, lost):
    with pytest.raises(RejectedError, match=r"not a message.* That was try 4"):
        send(*[broken(b"<html>")] * 9)
    assert len(lost) == 4


def test_a_caller_may_ask_for_fewer_tries(send, server):
    with pytest.raises(RejectedError, match="That was try 2") as raised:
        send(*[error(500, "Down")] * 9, max_retries=1)
    assert "Down" in raised.value.cause and len(server.sent) == 2


def test_a_long_prompt_is_not_sent_again_even_if_the_status_invites_it(send, server):
    assert send(server.too_long | {"status": 500}).stop == "context_window"
    assert len(server.sent) == 1


@pytest.mark.parametrize(
    ("fault", "n_lost"), [(broken(None, delay_s=20), 1), (error(503, "Later", {"retry-after": "60"}), 0)]
)
def test_a_deadline_ends_it_at_once_and_a_request_under_way_is_noted(send, lost, fault, n_lost):
    began = time.monotonic()
    assert send(fault, deadline_s=2) is None
    assert time.monotonic() - began < 15 and len(lost) == n_lost
