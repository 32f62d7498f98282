"""Score the outputs of LLM applications, keep every result, and learn whether a change helped.

PYTEST_DONT_REWRITE: since the package has a plugin, pytest would otherwise warn where it was imported first.
"""

import os
import sys
from typing import TYPE_CHECKING

__all__ = [
    "Agreement",
    "Benchmark",
    "BenchmarkExecution",
    "CodeEvaluator",
    "Comparison",
    "Criteria",
    "Dataset",
    "Evaluator",
    "JobCancelledException",
    "JobFailedException",
    "MarksheetError",
    "PromptEvaluator",
    "Run",
    "Slice",
    "Standings",
    "Variants",
    "compare",
    "connect",
    "depends_on",
    "generate",
    "run",
    "set_connection",
]


def depends_on(*paths: str | os.PathLike[str]) -> None:
    """In a function with `cache`, name the files and folders that another program or compiled code reads for it.

    Its results are used again only while these stay the same. Without `cache` it does nothing.
    """
    sys.audit("marksheet.depends_on", *(os.fspath(path) for path in paths))


if TYPE_CHECKING:
    from marksheet.sdk import (
        Agreement,
        Benchmark,
        BenchmarkExecution,
        CodeEvaluator,
        Comparison,
        Criteria,
        Dataset,
        Evaluator,
        JobCancelledException,
        JobFailedException,
        MarksheetError,
        PromptEvaluator,
        Run,
        Slice,
        Standings,
        Variants,
        compare,
        connect,
        generate,
        run,
        set_connection,
    )
else:
    # The command and the fork server import this package too, and must not pay for pandas.
    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from importlib import import_module

        return getattr(import_module("marksheet.sdk"), name)

    def __dir__():
        return sorted({*globals(), *__all__})
