"""Invented diary entries. They follow mood loosely: many are flat, mixed, understated or empty."""

import numpy as np
from numpy.typing import NDArray

from pulse_utils.study.synthetic.life import Life


def _phrases(text: str) -> list[str]:
    return [phrase.strip() for phrase in text.split("|")]


FILLERS = {
    "who": _phrases("my sister|my son|my daughter|a neighbor|an old friend|my partner|the grandkids|mom|a coworker"),
    "chore": _phrases("laundry|the dishes|paperwork|groceries|yard work|the bills|cleaning the garage|meal prep"),
    "care": _phrases("the scan|my labs|the follow-up|physical therapy|the insurance claim|the new pills|the biopsy"),
    "treat": _phrases("a long walk|coffee outside|a good book|the garden|a movie|baking|music|a nap|the ball game"),
    "ache": _phrases("back|hip|head|stomach|shoulder|feet|scar"),
}
# From lowest mood to highest. Neighbouring levels share topics and words, so no single word gives the mood away.
LEVELS = [
    _phrases(
        """can't stop thinking about {care}|cried after talking to {who}|my {ache} kept me up and I am worn out
        |everything feels like too much|scared it is coming back|had a fight with {who}|not even {treat} helps
        |wish I had someone to talk to|no good news about {care}|so tired of being tired|I am not okay today"""
    ),
    _phrases(
        """a bit on edge about {care}|my {ache} is acting up|behind on {chore} again|miss {who}|not great, not awful
        |trying to stay positive|worried about {who}|didn't feel like {treat}|fine I guess|slept badly
        |still waiting to hear about {care}|oh good, more {chore}|foggy and slow"""
    ),
    _phrases(
        """doing {chore}|talked to {who}|{care} is next week|nothing much to report|same as usual|fine
        |thinking about {treat}|a little tired|the weather changed|keeping busy|waiting on {who}|okay so far
        |made a call about {care}|ups and downs"""
    ),
    _phrases(
        """got {chore} done|nice chat with {who}|my {ache} is not so bad today|looking forward to {treat}
        |tired but in a good way|slept better|can't complain|less worried about {care}|quiet and calm
        |not bad at all|made time for {treat}|staying positive"""
    ),
    _phrases(
        """laughed so hard with {who}|good news about {care}|loved {treat}|feel like myself again
        |cried happy tears with {who}|so much energy, even did {chore}|thankful for {who}|no pain for once
        |not worried about a thing|what a lovely day"""
    ),
]
WHEN_BUSY = _phrases("on the go|in the middle of something|out and about|no time to write|between things")
WHEN_FREE = _phrases("on the couch|just sitting here|taking a break|home for now|feet up")
JOINS = [". ", ", ", " but ", " and ", "... ", ". Also "]


def write_diaries(rng: np.random.Generator, life: Life, minute: NDArray) -> list[str]:
    candour, slant = rng.uniform(0.45, 1.1), rng.normal(0, 0.3)
    wordiness, blank_rate = rng.uniform(0.2, 1.4), rng.beta(1, 12)

    def pick(options: list[str]) -> str:
        return options[int(rng.random() * len(options))]

    def entry(moment: int) -> str:
        if rng.random() < blank_rate:
            return ""
        mood = slant + candour * (0.5 * life.cheer[moment] - 0.65 * life.distress[moment])
        levels = np.round(2 + mood + rng.normal(0, 0.8, 1 + rng.poisson(wordiness))).clip(0, 4).astype(int)
        first, *rest = dict.fromkeys(pick(LEVELS[level]) for level in levels)
        text = first + "".join(pick(JOINS) + phrase for phrase in rest)
        if rng.random() < 0.15:
            text += ". " + pick(WHEN_BUSY if life.busy[moment] != (rng.random() < 0.25) else WHEN_FREE)
        text = text.format(**{slot: pick(words) for slot, words in FILLERS.items()})
        return ". ".join(sentence[0].upper() + sentence[1:] for sentence in text.split(". ")) + pick([".", ".", ""])

    return [entry(moment) for moment in minute]
