"""Runs entrants in turns, so that a change in the machine's speed meets them all."""

from collections.abc import Callable

# What one run reported: `requests`, `bytes`, `seconds`, `cpu_seconds` and whatever else it knows.
Run = dict[str, float]
# Each entrant's runs, by turn.
Runs = dict[str, list[Run]]
Entrants = dict[str, Callable[[], Run]]

LIBRARIES = ("object_store", "aws-sdk-s3", "CRT")
COPIERS = ("s5cmd", "rclone")
PYTHON_CLIENTS = ("obstore", "s3fs", "boto3", "s3torchconnector")
PEERS = LIBRARIES + COPIERS + PYTHON_CLIENTS
# Well outside the noise between two runs.
FAR_BEHIND = 1.4


class Failure(Exception):
    """A measurement could not be made."""


def run_in_turns(entrants: Entrants, turns: int, every_peer: bool) -> Runs:
    runs: Runs = {name: [] for name in entrants}
    for turn in range(turns):
        for name, run in entrants.items():
            if every_peer or turn == 0 or not far_behind(name, runs):
                runs[name].append(run())
    return runs


def far_behind(name: str, runs: Runs) -> bool:
    """Whether its first run shows that a peer is neither the leanest nor the fastest, and so sets no target."""
    first = {peer: runs[peer][0] for peer in PEERS if peer in runs}
    if name not in first:
        return False
    fields = ("cpu_seconds", "seconds")
    return all(first[name][field] > FAR_BEHIND * min(run[field] for run in first.values()) for field in fields)
