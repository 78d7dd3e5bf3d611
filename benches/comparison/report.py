"""Turns runs into tables, for the terminal and for the manual."""

from statistics import median

from .contest import Run
from .objects import MIB
from .results import Saved
from .sections import CargoBench, Contest, Section
from .targets import Figure, Metric, digits, p999, ratio, resident_mib

# The first row is the heading.
Table = list[list[str]]
# Each column of figures, with the field that a run needs for it.
COLUMNS: dict[str, tuple[str, Metric]] = {
    "GB/s": ("bytes", lambda run: run["bytes"] / run["seconds"] / 1e9),
    "Peak MiB": ("peak_rss_bytes", resident_mib),
    "p99.9, ms": ("p999_seconds", lambda run: p999(run) * 1e3),
}


def show(section: Section, saved: Saved) -> list[str]:
    """Prints a section, and returns a line for each target that it missed."""
    if isinstance(section, CargoBench):
        print(saved.output, flush=True)
        missed = [f"MISSED  {section.name}: {line}" for line in saved.output.splitlines() if "MISSED" in line]
        return missed or ([] if saved.passed else [f"FAILED  {section.name}: see its output"])
    judged = verdicts(section, saved)
    print(aligned(figures(section, saved)), aligned(judged), sep="\n\n", flush=True)
    return [f"MISSED  {row[0]}: {row[1]}: {row[2]}, not {row[3]}" for row in judged if row[-1] == "MISSED"]


def figures(contest: Contest, saved: Saved) -> Table:
    table = [["Workload", "Client", "Runs", "CPU", "Unit", *COLUMNS]]
    for name, runs in saved.runs.items():
        others = [digits(median(map(metric, runs))) if needs in runs[0] else "" for needs, metric in COLUMNS.values()]
        table.append([contest.name, name, str(len(runs)), str(cost(contest, runs)), unit(contest), *others])
    return table


def verdicts(contest: Contest, saved: Saved) -> Table:
    table = [["Workload", "Measure", "Median (least to most)", "Target", "Result"]]
    for verdict in (target.judge(saved.runs) for target in contest.targets):
        title = contest.name if verdict.subject == "objring" else f"{contest.name}, {verdict.subject}"
        table.append([title, verdict.what, str(verdict.figure), verdict.bounds, "met" if verdict.met else "MISSED"])
    return table


def cost(contest: Contest, runs: list[Run]) -> Figure:
    """CPU, in the contest's `unit`."""
    field, scale = ("requests", 1e6) if contest.work.objects.size < MIB else ("bytes", 1e9)
    return ratio([run["cpu_seconds"] / run[field] * scale for run in runs], [1])


def unit(contest: Contest) -> str:
    return "µs an object" if contest.work.objects.size < MIB else "s per GB"


def aligned(table: Table) -> str:
    widths = [max(map(len, column)) for column in zip(*table)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in table)


def markdown(table: Table) -> str:
    heading, *rows = (f"| {' | '.join(row)} |" for row in table)
    return "\n".join([heading, "|---" * len(table[0]) + "|", *rows])
