"""The Python SDK. Its names are imported from `marksheet` itself."""

from marksheet.model.errors import MarksheetError
from marksheet.sdk.benchmarks import Benchmark, BenchmarkExecution
from marksheet.sdk.code import CodeEvaluator
from marksheet.sdk.connection import connect
from marksheet.sdk.criteria import Criteria
from marksheet.sdk.datasets import Dataset
from marksheet.sdk.decisions import Agreement, Comparison
from marksheet.sdk.evaluators import Evaluator
from marksheet.sdk.prompts import PromptEvaluator
from marksheet.sdk.providers import set_connection
from marksheet.sdk.runs import Run
from marksheet.sdk.scoring import run
from marksheet.sdk.slices import Slice
from marksheet.sdk.standings import Standings, compare
from marksheet.sdk.variants import Variants, generate
from marksheet.sdk.waiting import JobCancelledException, JobFailedException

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
    "generate",
    "run",
    "set_connection",
]
