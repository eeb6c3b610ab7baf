"""The studies behind a prediction: the one that is predicted, and any that lends it peers."""

from collections.abc import Collection
from dataclasses import replace

from pulse_utils.errors import PulseError
from pulse_utils.measures.trust import refuse_doubtful_times
from pulse_utils.runs.settings import Settings
from pulse_utils.study import Study, load_study
from pulse_utils.study.borrowing import PEER, borrow
from pulse_utils.study.splits import eligible_participants


class Studies:
    """A `stored` study, under the `state_rule` and with the `peer_study` of the `settings`.

    `own` is the study to predict. `lender` is the one that the peers are of, which may be the same, and `peers` is
    that in the terms of `own`. `name` tells this choice from any other.
    """

    def __init__(self, stored: Study, settings: Settings) -> None:
        self.stored, self._settings, self.name = stored, settings, stored.config.name
        self.own = self.peers = self.lender = self._under_state_rule(stored)
        if self.own is not stored:
            self.name += f"-{settings.state_rule}"
        if settings.peer_study:
            try:
                lender = load_study(settings.peer_study, seed=settings.seed, signal=settings.signal)
            except PulseError as error:
                raise PulseError(f"peer_study: {error}") from None
            self.lender = self._under_state_rule(lender)
            self.own, self.peers = borrow(self.own, self.lender)
            self.name += f"-peers_{lender.config.name}"

    def _under_state_rule(self, study: Study) -> Study:
        if self._settings.state_rule in (None, study.config.state_rule):
            return study
        return replace(study, config=study.config.model_copy(update=self._settings.pick("state_rule")))

    def refuse_doubtful_times(self, tests_clocks: bool = True) -> None:
        """In either study. The test of the clocks is left out unless `tests_clocks`."""
        for study in dict.fromkeys([self.own, self.lender]):
            refuse_doubtful_times(study, tests_clocks)

    def possible_peers(self, min_surveys: int) -> tuple[str, ...]:
        """Everyone with `min_surveys` surveys, in the study that the peers are of."""
        people = eligible_participants(self.peers, min_surveys)
        if self._settings.peer_study and not people:
            raise PulseError(
                f"peer_study: nobody in {self.lender.config.name} has min_surveys={min_surveys} surveys. "
                "Lower min_surveys."
            )
        return tuple(people)

    def peers_digest(self, people: Collection[str]) -> str:
        """A hash of the data of these `people`, who are peers."""
        return self.lender.digest_of([one.removeprefix(PEER) if self._settings.peer_study else one for one in people])
