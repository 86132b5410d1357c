"""Time gpusvm beside the installed peers, check its answers, and print Markdown tables.

Exits with 1 if an answer is wrong. benchmarks/README.md says what is measured and how.
"""

import argparse
import json
import sys
from dataclasses import asdict
from pathlib import Path

from benchmarks import libraries, report
from benchmarks.race import race
from benchmarks.startup import startup_times
from benchmarks.suites import SUITES, Case


def select(names: list[str]) -> dict[str, dict[str, Case]]:
    """Return the cases that `names` ask for, by suite."""
    suites = SUITES | {"startup": {}}
    known = ["all", *suites, *(name for cases in suites.values() for name in cases)]
    for name in names:
        if name not in known:
            raise ValueError(
                f"No suite or case is called {name!r}. Choose from: {', '.join(known)}."
            )
    chosen = {}
    for suite, cases in suites.items():
        if suite in names or "all" in names:
            chosen[suite] = cases
        elif cases.keys() & names:
            # A feature's time means nothing without the plain fit's.
            chosen[suite] = {name: cases[name] for name in cases if name in [*names, "plain"]}
    return chosen


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is too small; give 1 or more")
    return int(text)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add(
        "names",
        nargs="*",
        default=["workloads"],
        help=f"cases, or suites: {', '.join(SUITES)}, startup, all (default: workloads)",
    )
    add("--data", type=Path, default=Path("data"), metavar="FOLDER", help="(default: data)")
    add("--device", choices=["cpu", "cuda", "auto"], default="cpu", help="(default: cpu)")
    add(
        "--peers",
        type=lambda text: text.split(","),
        help="none, or a list such as intelex-f32,sklearn (default: those installed)",
    )
    add(
        "--peer-python",
        metavar="PYTHON",
        help="another environment's interpreter, for the peers that are installed there",
    )
    add("--repeats", type=positive, default=1, help="keep the best of this many (default: 1)")
    add("--time-limit", type=positive, default=120, help="seconds for a fit (default: 120)")
    add("--rows", type=positive, help="use a sample of this many rows, for a quick look")
    add("--json", type=Path, metavar="FILE", help="also write every figure to this file")
    return parser


def main(arguments: list[str] | None = None) -> int:
    parser = make_parser()
    options = parser.parse_intermixed_args(arguments)
    try:
        chosen = select(options.names)
        peers = libraries.choose_peers(options.peers, options.device, options.peer_python)
    except ValueError as error:
        parser.error(str(error))
    if options.json and not options.json.parent.is_dir():
        parser.error(f"There is no folder {options.json.parent} for --json. Create it first.")
    ours = libraries.ours(options.device)

    record = {"machine": report.machine(options.device, peers)}
    print(record["machine"])
    wrong = False
    for suite, cases in chosen.items():
        if suite == "startup":
            record[suite] = startup_times(ours, max(3, options.repeats))
            table = report.startup(record[suite])
        else:
            rivals = [] if suite == "features" else peers
            results = []
            for name, case in cases.items():
                print(f"{name} ...", file=sys.stderr)
                try:
                    data = case.source.load(options.data).sample(options.rows)
                except OSError as error:
                    print(f"{name}: no data in {options.data}: {error}", file=sys.stderr)
                    return 2
                results.append(
                    race(name, case, data, ours, rivals, options.repeats, options.time_limit)
                )
            record[suite] = [asdict(result) | {"faults": result.faults} for result in results]
            wrong |= any(result.faults for result in results)
            table = (report.against_plain if suite == "features" else report.against_peers)(results)
        print(f"\n## {suite}\n\n{table}", flush=True)
        if options.json:
            options.json.write_text(json.dumps(record, indent=1))
    return int(wrong)


if __name__ == "__main__":
    sys.exit(main())
