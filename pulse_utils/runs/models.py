"""From the parameters to a model and its peers. Only a name selects a remote model, never a key."""

from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import asynccontextmanager
from pathlib import Path

from pulse_utils.agent import Condition
from pulse_utils.agent.claude import ClaudeModel, Send
from pulse_utils.agent.conversation import Step
from pulse_utils.agent.offline import Trainer
from pulse_utils.runs.folder.manifest import METHOD
from pulse_utils.runs.parameters.settings import REQUEST_SETTINGS, Settings
from pulse_utils.study import Study
from pulse_utils.tools import PeerPool


def peers_of(study: Study, people: Collection[str], condition: Condition, settings: Settings) -> PeerPool:
    return PeerPool(study, people, condition.access, quoted=settings.peer_diaries)


def trainer_for(study: Study, condition: Condition, settings: Settings, output_dir: Path) -> Trainer:
    cache = output_dir / "cache" / f"findings-{METHOD}-{study.digest[:16]}"
    return Trainer(study, condition, settings.seed, cache, settings.spread)


def language_model(send: Send, settings: Settings) -> ClaudeModel:
    return ClaudeModel(send, **settings.model_dump(include={"model", *REQUEST_SETTINGS}))


@asynccontextmanager
async def connected(settings: Settings) -> AsyncIterator[Callable[..., Awaitable[Step]]]:
    from pulse_utils.agent.connection import Connection, connect  # The SDK takes seconds to import.

    async with connect(settings.base_url, settings.api_key_env, settings.timeout_s) as client:
        yield Connection(client, settings.model, settings.max_retries).send
