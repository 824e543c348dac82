#!/usr/bin/env python3
"""Runs each job in each way, and grades the results in muster's sandbox with suites that the agents never see.

A row for each run goes to stderr, and the summary to stdout.
"""

import argparse
import os
import shutil
import sys

from jobs import SETS, Job
from validation import validate
from ways import WAYS, Outcome, attempt


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def argument_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("model", nargs="?", help="provider/model")
    what.add_argument("--validate", action="store_true", help="test the jobs and the grader, with no model")
    parser.add_argument("--muster", default="muster", help="the command, by name or path")
    parser.add_argument("--set", choices=SETS, help="only this set of jobs")
    parser.add_argument("--jobs", nargs="+", help="only these")
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=list(WAYS), help="only these")
    parser.add_argument("--rounds", type=positive, default=3, help="a task's attempts, or a team's plans or rounds")
    parser.add_argument(
        "--max-turns", type=positive, default=20, help="for each conversation of a team; a lone agent has no limit"
    )
    parser.add_argument("--max-output-tokens", type=positive, default=8000, help="for each reply")
    parser.add_argument("--max-tokens", type=positive, default=200_000, help="the budget of each run")
    parser.add_argument("--max-seconds", type=positive, default=1800, help="after which a run is cancelled")
    return parser


def run_row(way: str, job: Job, outcome: Outcome) -> str:
    verdict = "solved" if outcome.solved else "not solved"
    return (
        f"{way:<9}  {job.name:<10}  {job.kind:<20}  {verdict:<10}  {outcome.ending:<15}"
        f"  {outcome.tokens:>9,} tokens  {outcome.seconds:>5.0f} s  run {outcome.run}"
    )


def summary(outcomes_by_way: dict[str, list[Outcome]]) -> str:
    lines = [
        '| Way | Solved | Said "done" | Said "done" and was wrong | Tokens | Seconds |',
        "|---|--:|--:|--:|--:|--:|",
    ]
    for way, outcomes in outcomes_by_way.items():
        solved = sum(each.solved for each in outcomes)
        done = sum(each.said_done for each in outcomes)
        wrong = sum(each.said_done and not each.solved for each in outcomes)
        tokens = sum(each.tokens for each in outcomes)
        seconds = sum(each.seconds for each in outcomes)
        lines.append(f"| {WAYS[way]} | {solved} of {len(outcomes)} | {done} | {wrong} | {tokens:,} | {seconds:.0f} |")
    return "\n".join(lines)


def main() -> None:
    parser = argument_parser()
    options = parser.parse_args()
    muster = shutil.which(options.muster) or parser.error(f"no such command: {options.muster}")
    # Each run has a folder of its own, where a relative path would lead nowhere.
    options.muster = os.path.abspath(muster)

    jobs = [job for name, load in SETS.items() if options.set in (None, name) for job in load()]
    if options.jobs:
        if unknown := set(options.jobs) - {job.name for job in jobs}:
            parser.error(f"no such job: {', '.join(sorted(unknown))}")
        jobs = [job for job in jobs if job.name in options.jobs]
    if options.validate:
        sys.exit(0 if validate(options.muster, jobs) else 1)

    outcomes: dict[str, list[Outcome]] = {way: [] for way in options.ways}
    # Job by job, so that a change in the machine's load falls on all ways alike.
    for job in jobs:
        for way, so_far in outcomes.items():
            outcome = attempt(way, job, options)
            so_far.append(outcome)
            print(run_row(way, job, outcome), file=sys.stderr)
    print(summary(outcomes))


if __name__ == "__main__":
    main()
