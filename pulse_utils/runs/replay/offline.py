"""The offline model's replay is bound by the processor, so participants go to workers."""

from functools import partial

from pulse_utils.agent import Condition
from pulse_utils.agent.agent import Agent
from pulse_utils.agent.conversation import Model
from pulse_utils.runs.folder.records import Record
from pulse_utils.runs.models import peers_of, trainer_for
from pulse_utils.runs.parameters.design import Design
from pulse_utils.runs.replay.backlog import Backlog
from pulse_utils.runs.replay.progress import Progress
from pulse_utils.runs.replay.survey import predict_survey, work_through
from pulse_utils.runs.replay.waiting import run_async
from pulse_utils.study import Fold, Study
from pulse_utils.tools import PeerPool


def replay_offline(
    design: Design, condition: Condition, waiting: dict[Fold, list[Backlog]], progress: Progress
) -> None:
    study, settings = design.shown, design.settings
    trainer = trainer_for(study, condition, settings, design.output_dir)
    for fold, backlogs in waiting.items():
        peers = peers_of(study, fold.training, condition, settings)
        model = trainer.fit(peers, progress.is_shown)
        searched = peers.prepared(design.workers) if condition.peers else None
        tasks = ((study.of([backlog.participant]), backlog) for backlog in backlogs)
        for records in design.workers.map(partial(_replay, condition, searched, model, settings.max_turns), tasks):
            for record in records:
                progress.keep(record)


def _replay(
    condition: Condition, peers: PeerPool | None, model: Model, max_turns: int, task: tuple[Study, Backlog]
) -> list[Record]:
    study, backlog = task
    predict, records = partial(predict_survey, Agent(study, condition, peers, model, max_turns)), list[Record]()
    run_async(work_through, backlog, predict, records.append)
    for call in (call for record in records for call in record.calls):
        call.findings = None  # They are not stored, and are most of what would be sent back.
    return records
