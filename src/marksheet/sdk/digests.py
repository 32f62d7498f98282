"""What a test report says of a run."""

from collections.abc import Iterator, Sequence

from marksheet.client.comparisons import title
from marksheet.model.analysis import Comparison, Gate, Matching
from marksheet.model.errors import MarksheetError
from marksheet.sdk import tables
from marksheet.sdk.runs import BaseRun


def digest(
    run: BaseRun, baseline: str | None, gates: Sequence[Gate] = (), comparison: Comparison | None = None
) -> Iterator[tuple[str, list[str]]]:
    """Its figures, then its change from each baseline. A later part replaces an earlier one with the same key."""
    service, record = run._service, run._record
    yield "figures", tables.of_run(record).lines()
    found = [comparison] if comparison else []
    wanted = {(gate.baseline, gate.matching): None for gate in gates if gate.baseline is not None}
    if baseline and not wanted and not comparison:
        wanted[baseline, Matching()] = None
    for base, matching in wanted:
        try:
            found.append(service.analysis.compare(base, record.id, regressions=0, matching=matching, as_gate=True))
            yield f"none against {base}", []
        except MarksheetError as error:
            yield f"none against {base}", [f"{title(record)} was not compared with {base}. {error}"]
    for each in found:
        yield f"against {each.base}", tables.of_comparison(each, service.runs.get(each.base), record).lines()
