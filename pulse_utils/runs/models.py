"""From the `model` parameter to a model. Only a name selects a remote one, never a key."""

from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager
from pathlib import Path

from pulse_utils.agent import Condition
from pulse_utils.agent.claude import ClaudeModel
from pulse_utils.agent.conversation import Model
from pulse_utils.agent.offline import OFFLINE, Trainer
from pulse_utils.runs.manifest import METHOD
from pulse_utils.runs.settings import REQUEST_SETTINGS, Settings
from pulse_utils.study import Study
from pulse_utils.tools import PeerPool


def peers_of(study: Study, people: Collection[str], condition: Condition, settings: Settings) -> PeerPool:
    return PeerPool(study, people, condition.access, quoted=settings.peer_diaries)


@asynccontextmanager
async def open_models(
    study: Study, condition: Condition, settings: Settings, output_dir: Path, progress: bool
) -> AsyncIterator[Callable[[PeerPool], Model]]:
    """Gives the model for a fold's peers."""
    if settings.model == OFFLINE:
        cache = output_dir / "cache" / f"findings-{METHOD}-{study.digest[:16]}"
        trainer = Trainer(study, condition, settings.seed, cache)
        yield lambda peers: trainer.fit(peers, progress)
    else:
        from pulse_utils.agent.connection import Connection, connect  # The SDK takes seconds to import.

        async with connect(settings.base_url, settings.api_key_env, settings.timeout_s) as client:
            send = Connection(client, settings.model).send
            yield lambda _: ClaudeModel(send, **settings.model_dump(include={"model", *REQUEST_SETTINGS}))
