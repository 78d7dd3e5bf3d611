"""Writes saved results into the manual, between `<!-- compare: NAME -->` and `<!-- end -->`."""

import re

from . import plot, report
from .contest import COPIERS, LIBRARIES, Failure
from .programs import ROOT
from .report import Table, markdown
from .results import Saved
from .sections import SECTIONS, CargoBench, Contest

PAGES = ("README.md", "docs/performance.md")
PLOT = "docs/performance.svg"
MARKED = re.compile(r"(<!-- compare: (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)
HEADLINES = {
    "small": "GET of 4 KiB",
    "medium": "GET of 1 MiB",
    "large": "GET of 1 GiB",
    "tls-small": "GET of 4 KiB over TLS",
    "tls-large": "GET of 1 GiB over TLS",
    "put-small": "PUT of 4 KiB",
    "put-medium": "PUT of 4 MiB",
    "trait-small": "GET of 4 KiB through the `object_store` trait",
    "trait-medium": "GET of 1 MiB through the trait",
    "minio-small": "GET of 4 KiB from MinIO",
    "minio-medium": "GET of 1 MiB from MinIO",
    "minio-large": "GET of 1 GiB from MinIO",
    "copy-many": "`cp -r` of 10,000 objects from the built-in server",
    "copy-to-tmpfs": "`cp` of 1 GiB to tmpfs",
    "copy-to-disk": "`cp` of 1 GiB to disk",
}
HEADLINE_RUNS_MIN = 5
# A line of a `cargo bench` target that has a verdict.
JUDGED = re.compile(r"\s+(.*?)\s+(\S+\s+\(.*\))\s+target (.*): (met|MISSED)")

Measured = list[tuple[Contest, Saved]]


def publish(saved: dict[str, Saved]) -> None:
    """A section that has no results is left out."""
    if absent := [section.name for section in SECTIONS if section.name not in saved]:
        print(f"There are no results of: {', '.join(absent)}")
    measured = [(one, saved[one.name]) for one in SECTIONS if isinstance(one, Contest) and one.name in saved]
    if not measured:
        raise Failure("there is nothing to publish")
    blocks = {
        "conditions": conditions(saved),
        "headline": headline(measured),
        "plot": f"![The CPU of each client on each workload]({PLOT.removeprefix('docs/')})",
        "results": results(measured, saved),
    }

    def fill(block: re.Match[str]) -> str:
        return f"{block[1]}\n{blocks[block[2]]}\n\n{block[3]}" if block[2] in blocks else block[0]

    plot.draw([pair for pair in measured if pair[0].group in ("nginx", "minio", "copy")], ROOT / PLOT)
    for page in PAGES:
        (ROOT / page).write_text(MARKED.sub(fill, (ROOT / page).read_text()))
    print(f"Wrote {', '.join(PAGES)} and {PLOT}")


def conditions(saved: dict[str, Saved]) -> str:
    """Names the sections only if they were measured differently."""
    names: dict[str, list[str]] = {}
    versions: set[str] = set()
    for name, section in saved.items():
        machine, _, programs = section.conditions.removesuffix(".").partition(" Versions: ")
        names.setdefault(machine, []).append(name)
        versions.update(programs.split(", "))
    machines = (text if len(names) == 1 else f"{', '.join(some)}: {text}" for text, some in names.items())
    return f"{' '.join(machines)} Versions: {', '.join(sorted(versions, key=str.lower))}."


def headline(measured: Measured) -> str:
    peers = LIBRARIES + COPIERS
    table = [["Workload", *peers]]
    for contest, saved in measured:
        if contest.name in HEADLINES:
            if min(map(len, saved.runs.values())) < HEADLINE_RUNS_MIN:
                raise Failure(f"the README needs {HEADLINE_RUNS_MIN} runs of each peer: --thorough {contest.name}")
            costs = {name: report.cost(contest, runs).value for name, runs in saved.runs.items()}
            leads = (f"{costs[name] / costs['objring']:.1f}×" if name in costs else "" for name in peers)
            table.append([HEADLINES[contest.name], *leads])
    return markdown(table)


def results(measured: Measured, saved: dict[str, Saved]) -> str:
    table = report.verdicts(*measured[0])[:1]
    for contest, runs in measured:
        judged = zip(contest.targets, report.verdicts(contest, runs)[1:], strict=True)
        table += [row for target, row in judged if not target.is_minor or row[-1] == "MISSED"]
    for bench in SECTIONS:
        if isinstance(bench, CargoBench) and bench.name in saved:
            table += judged_lines(saved[bench.name].output)
    return markdown(table)


def judged_lines(output: str) -> Table:
    """Each under the heading that precedes it."""
    table, heading = [], ""
    for line in output.splitlines():
        if judged := JUDGED.fullmatch(line):
            table.append([heading, judged[1].capitalize(), " ".join(judged[2].split()), judged[3], judged[4]])
        elif not line.startswith(" "):
            heading = line
    return table
