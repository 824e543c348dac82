"""Runs one suite on the current folder, as `python3 -I run_suite.py SUITE`. The grader starts it in the sandbox.

A suite is a script of assertions, or a module of unittest cases. This guards against a pass by accident, and not
against code that is written to fool it: that code runs in the same process.
"""

import ast
import os
import signal
import sys
import types
import unittest
from pathlib import Path

# Not 0, which any `sys.exit()` or `os._exit(0)` in the graded code would give.
PASSED = 86
MAX_SECONDS = 20


def count_tests(source: str) -> int:
    functions = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.FunctionDef)]
    return sum(function.name.startswith("test") for function in functions)


def passes(suite: Path) -> bool:
    source = suite.read_text()
    expected = count_tests(source)
    # Last on the path, so that a stray json.py cannot stand in for the standard library's.
    sys.path.append(os.getcwd())
    module = types.ModuleType("suite")
    exec(compile(source, suite, "exec"), vars(module))  # noqa: S102
    result = unittest.TextTestRunner().run(unittest.defaultTestLoader.loadTestsFromModule(module))
    return result.wasSuccessful() and result.testsRun == expected and not result.skipped


if __name__ == "__main__":
    signal.alarm(MAX_SECONDS)
    sys.exit(PASSED if passes(Path(sys.argv[1])) else 1)
