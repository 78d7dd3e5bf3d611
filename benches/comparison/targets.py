"""What is asked of the runs, and whether they meet it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import zip_longest
from statistics import median

from .contest import PEERS, Run, Runs

Metric = Callable[[Run], float]
# Stands for whichever peer has the lowest median.
BEST_PEER = "the best peer"


def cpu(run: Run) -> float:
    return run["cpu_seconds"] / run["requests"]


def seconds(run: Run) -> float:
    return run["seconds"]


def resident_mib(run: Run) -> float:
    return run["peak_rss_bytes"] / (1 << 20)


def p999(run: Run) -> float:
    return run["p999_seconds"]


def requests_sent(run: Run) -> float:
    """A peer does not count them, and is taken to send the least that it could."""
    return run.get("attempts", run["requests"])


@dataclass(frozen=True)
class Figure:
    """A median, or a ratio of medians, with the least and the most that one turn gave."""

    value: float
    least: float
    most: float

    def __str__(self) -> str:
        spread = f" ({digits(self.least)} to {digits(self.most)})" if self.least < self.most else ""
        return digits(self.value) + spread


@dataclass(frozen=True)
class Verdict:
    subject: str
    what: str
    figure: Figure
    bounds: str
    met: bool


@dataclass(frozen=True)
class Target:
    """Bounds on `metric` of the entrant `of`, divided by that of `over` if there is one."""

    # `{peer}` stands for the best peer's name.
    what: str
    metric: Metric
    of: str
    over: str | None = None
    at_least: float = 0
    at_most: float = math.inf
    # The manual shows it only if it is missed.
    is_minor: bool = False

    def judge(self, runs: Runs) -> Verdict:
        values = {name: [self.metric(run) for run in runs[name]] for name in self.entrants(runs)}
        peer = min((name for name in values if name in PEERS), key=lambda name: median(values[name]), default="")
        values[BEST_PEER] = values.get(peer, [])
        figure = ratio(values[self.of], values[self.over] if self.over else [1])
        subject = self.over if self.over and self.of == BEST_PEER else self.of
        met = self.at_least <= figure.value <= self.at_most
        return Verdict(subject, self.what.format(peer=peer), figure, self.bounds(), met)

    def entrants(self, runs: Runs) -> list[str]:
        return [name for name in runs if (BEST_PEER if name in PEERS else name) in (self.of, self.over)]

    def bounds(self) -> str:
        if self.at_most == math.inf:
            return f"at least {self.at_least:,g}"
        return f"{self.at_least:.3g} to {self.at_most:.3g}" if self.at_least else f"at most {self.at_most:.3g}"


def ratio(above: list[float], below: list[float]) -> Figure:
    """A side that ran only once stands for every turn."""
    by_turn = [a / b for a, b in zip_longest(above, below, fillvalue=min(above, below, key=len)[0])]
    return Figure(median(above) / median(below), min(by_turn), max(by_turn))


def digits(value: float) -> str:
    """Three significant ones, and no exponent."""
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2 if value >= 1 else 3}f}"


def minor(*targets: Target) -> list[Target]:
    return [replace(target, is_minor=True) for target in targets]


def lead(times: float, variant: str = "objring") -> Target:
    return Target("Times less CPU than {peer}", cpu, BEST_PEER, variant, at_least=times)


def keeps_up(variant: str) -> Target:
    return Target("Throughput over {peer}'s", seconds, BEST_PEER, variant, at_least=1)


def near_floor(times: float, variant: str = "objring") -> Target:
    return Target("CPU over the floor's", cpu, variant, "floor", at_most=times)


def flat(variant: str, base: str) -> list[Target]:
    return [
        Target(f"CPU an object over that of {base}", cpu, variant, "objring", at_least=0.8, at_most=1.2),
        *minor(Target(f"Peak memory over that of {base}", resident_mib, variant, "objring", at_most=1.1)),
    ]
