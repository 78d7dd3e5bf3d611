"""Runs objring and its peers in turns, and prints each ratio with its spread against its target.

Servers run on one core and clients on another, in a network namespace that has only loopback. It needs
two idle cores, 16 GiB of memory, nginx, openssl, curl, iproute2, GNU time, cmake, libclang and micromamba, and
either root or unprivileged user namespaces. The status is 1 if a target was missed or a section failed.
"""

import argparse
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

from . import programs, report, results
from .contest import Failure, run_in_turns
from .lab import Lab, enter_namespace, open_lab
from .programs import ROOT
from .results import Saved
from .sections import SECTIONS, CargoBench, Section


def main() -> int:
    options = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return run(options)
    except (Failure, OSError, subprocess.SubprocessError) as failure:
        print(f"compare: {failure}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def parse_arguments() -> argparse.Namespace:
    names = list(dict.fromkeys(name for section in SECTIONS for name in (section.group, section.name)))
    parser = argparse.ArgumentParser(prog="benches/compare", description=__doc__)
    add = parser.add_argument
    add("sections", nargs="*", type=str.lower, metavar="SECTION", help=f"default: all. {', '.join(names)}")
    add("--runs", type=positive, default=5, metavar="N", help="turns to take the median of (default: 5)")
    add("--shrink", type=positive, default=1, metavar="N", help="do an Nth of the work, to try things out")
    add("--thorough", action="store_true", help="give every turn even to a peer that is far behind")
    add("--objring", type=Path, metavar="FILE", help="measure this program, and do not build it")
    add("--peers", type=Path, metavar="FILE", help="likewise for benches/peers")
    add("--many-objects", type=Path, metavar="FILE", help="likewise for the C example")
    add("--python", type=Path, metavar="FILE", help="likewise for a Python that has objring and its peers")
    add("--results", type=Path, default=ROOT / "target/compare.json", metavar="FILE",
        help="where each section replaces its earlier results (default: target/compare.json)")  # fmt: skip
    add("--publish", action="store_true", help="measure nothing, and write the saved results into the manual")
    add("--prepared", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.sections) - set(names):
        parser.error(f"no such section: {', '.join(sorted(unknown))}")
    if options.publish and options.sections:
        parser.error("--publish measures nothing, so it takes no section")
    return options


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("it must be at least 1")
    return int(text)


def run(options: argparse.Namespace) -> int:
    chosen = [one for one in SECTIONS if not options.sections or {one.name, one.group} & set(options.sections)]
    if not options.prepared:
        command = prepare(options, chosen)
        os.execvp(command[0], command)
    if options.publish:
        # Only the installed Python has matplotlib.
        from .publish import publish

        publish(results.load(options.results))
        return 0
    with open_lab(options.objring, options.peers, options.many_objects, options.python, options.shrink) as lab:
        return measure(lab, chosen, options)


def prepare(options: argparse.Namespace, chosen: list[Section]) -> list[str]:
    """Does what needs the network, and returns the command that does the rest."""
    again = [str(programs.install_tools() / "python"), sys.argv[0], "--prepared", *sys.argv[1:]]
    if options.publish:
        return again
    programs.require("cargo", "curl", "ip", "nginx", "openssl", "taskset", "unshare")
    # These come first because they replace the program with one that has the features of the tests.
    programs.build_benches([section.name for section in chosen if isinstance(section, CargoBench)])
    groups = {section.group for section in chosen}
    needed = {"objring": options.objring or programs.build(ROOT, "objring")}
    if groups - {"c", "python"}:
        needed["peers"] = options.peers or programs.build(ROOT / "benches/peers", "peers")
    if "c" in groups:
        needed["many-objects"] = options.many_objects or programs.build_many_objects()
    if "python" in groups:
        needed["python"] = options.python or programs.install_python_clients()
    if absent := [str(path) for path in needed.values() if not path.exists()]:
        raise Failure(f"no such file: {', '.join(absent)}")
    # Links are not followed, since a virtual environment's Python is one.
    return enter_namespace([*again, *(f"--{name}={path.absolute()}" for name, path in needed.items())])


def measure(lab: Lab, chosen: list[Section], options: argparse.Namespace) -> int:
    saved = results.load(options.results) if options.results.exists() else {}
    began, faults = time.monotonic(), []
    for section in chosen:
        print(f"\n=== {section.name} (at {time.monotonic() - began:.0f} s)", flush=True)
        try:
            saved[section.name] = measure_section(lab, section, options)
            faults += report.show(section, saved[section.name])
        except (Failure, OSError, subprocess.SubprocessError) as failure:
            # An earlier result would pass for this one's.
            saved.pop(section.name, None)
            faults.append(f"FAILED  {section.name}: {failure}")
            print(faults[-1], flush=True)
        results.save(options.results, saved)
    print(f"\n=== done in {time.monotonic() - began:.0f} s; the results are in {options.results}")
    print("\n".join(faults) or "Every target was met.")
    return int(bool(faults))


def measure_section(lab: Lab, section: Section, options: argparse.Namespace) -> Saved:
    python = lab.python if section.group == "python" else None
    saved = Saved(results.conditions(options.runs, options.shrink, python))
    if isinstance(section, CargoBench):
        saved.output, saved.passed = programs.run_bench(section.name)
        return saved
    with ExitStack() as servers:
        saved.runs = run_in_turns(section.work.prepare(lab, servers), options.runs, every_peer=options.thorough)
    return saved
