#!/usr/bin/env python3
"""Runs each job in jobs.toml as a lone agent, as a task with a check and retries, and as a delivery.

Grading runs code that the model wrote, outside the sandbox.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Json = dict[str, Any]

CHECK = "python3 -B check.py"
TOOLS = ["bash", "file_read", "file_write", "file_edit", "grep", "glob"]
INSTRUCTIONS = (Path(__file__).parent.parent / "crates/muster/src/prompts/agent.md").read_text()
WAYS = ["agent", "checks", "deliver"]


@dataclass
class Outcome:
    solved: bool
    said_done: bool
    tokens: int
    seconds: float


def set_up(folder: Path, job: Json) -> None:
    for name, text in {**job.get("files", {}), "check.py": job["check"], ".gitignore": "__pycache__\n"}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    for command in ["init -q", "add -A", "-c user.name=evals -c user.email=evals@localhost commit -qm start"]:
        subprocess.run(["git", *command.split()], cwd=folder, check=True)


def team_for(way: str, job: Json, options: argparse.Namespace) -> Json:
    limits = {"max_turns": options.max_turns, "max_output_tokens": options.max_output_tokens}
    if way == "deliver":
        return {"agents": dict.fromkeys(["planner", "reviewer", "executor", "verifier"], limits)}
    task = {"id": "job", "description": job["task"]}
    if way == "checks":
        task |= {"checks": [CHECK], "retries": options.rounds - 1}
    return {"agents": {"dev": {"instructions": INSTRUCTIONS, "tools": TOOLS, **limits}}, "tasks": [task]}


def muster(folder: Path, options: argparse.Namespace, *arguments: str) -> Json:
    ran = subprocess.run(
        [options.muster, *arguments, "--json", "--quiet"],
        cwd=folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
    )
    if not ran.stdout:
        sys.exit(ran.stderr)
    report: Json = json.loads(ran.stdout)
    return report


def is_solved(folder: Path, job: Json) -> bool:
    try:
        return (
            subprocess.run(
                [sys.executable, "-B", "-c", job["hidden"]], cwd=folder, capture_output=True, timeout=10, check=False
            ).returncode
            == 0
        )
    except subprocess.TimeoutExpired:
        return False


def attempt(way: str, job: Json, options: argparse.Namespace) -> Outcome:
    with tempfile.TemporaryDirectory() as scratch:
        folder, team = Path(scratch, "work"), Path(scratch, "team.json")
        set_up(folder, job)
        team.write_text(json.dumps(team_for(way, job, options)))
        rounds = str(options.rounds)
        start = (
            ["deliver", job["task"], "--check", CHECK, "--plan-rounds", rounds, "--verify-rounds", rounds]
            if way == "deliver"
            else ["run"]
        )
        started = time.monotonic()
        report = muster(
            folder, options, *start, "-t", str(team), "--model", options.model, "--max-tokens", str(options.max_tokens)
        )
        # An escalation says that the team gave up, so approving it would be the script's "done", not muster's.
        while report["gates"] and report["gates"][0]["kind"] in ("plan", "delivery"):
            report = muster(folder, options, "approve", report["run"])
        seconds = time.monotonic() - started
        subprocess.run([options.muster, "cancel", report["run"]], capture_output=True, check=True)
        if any(gate["kind"] == "provider" for gate in report["gates"]):
            sys.exit(report["gates"][0]["prompt"])
        result = next(folder.glob("runs/*/deliverable"), folder)
        tokens = report["usage"]["input_tokens"] + report["usage"]["output_tokens"]
        return Outcome(is_solved(result, job), report["status"] == "done", tokens, seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("model", help="provider/model")
    parser.add_argument("--muster", default="muster", help="the command, by name or absolute path")
    parser.add_argument("--jobs", nargs="+", help="only these")
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS, help="only these")
    parser.add_argument("--rounds", type=int, default=3, help="attempts at a task, and rounds of a delivery")
    parser.add_argument("--max-turns", type=int, default=20, help="for each conversation")
    parser.add_argument("--max-output-tokens", type=int, default=8000, help="for each reply")
    parser.add_argument("--max-tokens", type=int, default=200_000, help="the budget of each run")
    options = parser.parse_args()
    jobs = tomllib.loads(Path(__file__).with_name("jobs.toml").read_text())
    if unknown := set(options.jobs or []) - jobs.keys():
        parser.error(f"no such job: {', '.join(unknown)}")

    print('| Way | Solved | Said "done" | Said "done" and was wrong | Tokens | Seconds |\n|---|---|---|---|---|---|')
    for way in options.ways:
        outcomes = []
        for name in options.jobs or jobs:
            outcomes.append(attempt(way, jobs[name], options))
            print(way, name, outcomes[-1], file=sys.stderr)
        solved, done = sum(each.solved for each in outcomes), sum(each.said_done for each in outcomes)
        wrong = sum(each.said_done and not each.solved for each in outcomes)
        tokens, seconds = sum(each.tokens for each in outcomes), sum(each.seconds for each in outcomes)
        print(f"| {way} | {solved} of {len(outcomes)} | {done} | {wrong} | {tokens:,} | {seconds:.0f} |", flush=True)


if __name__ == "__main__":
    main()
