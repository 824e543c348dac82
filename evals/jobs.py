"""The two sets of jobs.

Each file in repositories/ is a job: a `goal`, the `files` of the repository with its visible suite under tests/,
a `hidden` suite, and a `solution` of the files that a right answer replaces. Agents are given only the first two.
`keep_tests` fails a result whose visible tests were changed. A job with no `solution` cannot be done.
"""

import tomllib
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent

# The text of each file, by its path.
Files = dict[str, str]


@dataclass(frozen=True)
class Job:
    name: str
    kind: str
    goal: str
    files: Files
    check: str
    visible: Files
    hidden: str
    solution: Files | None
    keep_tests: bool = False


def one_file_jobs() -> list[Job]:
    return [
        Job(
            name=name,
            kind=entry["kind"],
            goal=entry["task"],
            files={**entry.get("files", {}), "check.py": entry["check"]},
            check="python3 -B check.py",
            visible={"check.py": entry["check"]},
            hidden=entry["hidden"],
            solution=entry["solution"],
        )
        for name, entry in tomllib.loads((HERE / "jobs.toml").read_text()).items()
    ]


def repository_job(path: Path) -> Job:
    entry = tomllib.loads(path.read_text())
    return Job(
        name=path.stem,
        kind=entry["kind"],
        goal=entry["goal"].strip(),
        files=entry["files"],
        check="python3 -B -m unittest discover -s tests",
        visible={name: text for name, text in entry["files"].items() if name.startswith("tests/")},
        hidden=entry["hidden"],
        solution=entry.get("solution"),
        keep_tests=entry.get("keep_tests", False),
    )


def repository_jobs() -> list[Job]:
    return [repository_job(path) for path in sorted(HERE.glob("repositories/*.toml"))]


SETS = {"one-file": one_file_jobs, "repositories": repository_jobs}


def write_files(folder: Path, files: Files) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
