"""One answer from several to the same prompt."""

from statistics import fmean

from pulse_utils.agent.answer import Answer


def vote(answers: list[Answer]) -> Answer:
    """The majority on each target, where the most confident answer breaks a tie. Numbers are averaged.

    A probability is the share of the votes, and the reasoning is that of the answer nearest to the result.
    """
    if len(answers) == 1:
        return answers[0]
    surest = max(answers, key=lambda answer: answer.confidence)
    shares = {target: fmean(answer.binary[target] for answer in answers) for target in surest.binary}
    binary = {target: surest.binary[target] if share == 0.5 else share > 0.5 for target, share in shares.items()}
    return Answer(
        binary=binary,
        scores={item: fmean(answer.scores[item] for answer in answers) for item in surest.scores},
        probabilities=shares,
        reasoning=max(answers, key=lambda answer: len(answer.binary.items() & binary.items())).reasoning,
        confidence=fmean(answer.confidence for answer in answers),
    )
