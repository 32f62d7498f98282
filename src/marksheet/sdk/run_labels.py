"""A run against ground truth: its labels, its agreement with them, and improving a judge by them."""

import pandas as pd

from marksheet.client import labels as sheets
from marksheet.model.examples import USUAL_EXAMPLES, USUAL_HELD_OUT
from marksheet.model.judges import Spending
from marksheet.sdk import decisions, ground_truth, waiting
from marksheet.sdk.arguments import checks_arguments
from marksheet.sdk.improving import Improvement
from marksheet.sdk.run_handle import RunHandle


class RunLabels(RunHandle):
    @checks_arguments
    def agreement(
        self, truth: str | None = None, evaluator: str | None = None, disputes: int = 100
    ) -> decisions.Agreement:
        """The evaluators against the field `truth`, or else against stored labels."""
        return decisions.Agreement(self._service.analysis.agreement(self._uid, truth, evaluator, disputes))

    @checks_arguments
    def improve(
        self,
        evaluator: str,
        truth: str | None = None,
        examples: int = USUAL_EXAMPLES,
        held_out: int = USUAL_HELD_OUT,
        max_cost: float | None = None,
        max_calls: int | None = None,
    ) -> Improvement:
        """Try a judge with examples from labelled rows, on others that are held out. Nothing uses it until `adopt`."""
        spending = Spending(max_cost=max_cost, max_calls=max_calls)
        tried = self._service.judges.improve(self._uid, evaluator, truth, examples, held_out, spending)
        waiting.require_completed(waiting.ended(self._service, tried))
        return Improvement(self._service, self._service.judges.improvement(tried.id))

    @checks_arguments
    def sample(self, evaluator: str, size: int = 100) -> pd.DataFrame:
        """A random sample to label: `id`, `label`, the rows' fields and `drawn_from`, without the evaluator's verdicts.

        It is recorded, and a larger `size` extends it. Once it is labelled, `agreement` corrects the pass rate.
        """
        rows = sheets.sheet(self._service, self._record, evaluator, size)
        return pd.DataFrame(rows or {sheets.ID: [], sheets.LABEL: []}).astype({sheets.LABEL: object})

    @checks_arguments
    def add_labels(self, evaluator: str, labels: ground_truth.Given | None = None, field: str | None = None) -> int:
        """Store ground truth for the outputs that this run scored, and return how many labels that was.

        `labels` is a dict or a Series by id, or a DataFrame or a file with `id` and `label`, such as a filled-in
        `sample`. Or `field` names the field of the rows that holds them.
        """
        run = self._record
        name = run.series_named(evaluator).name
        return ground_truth.store(self._service, run.dataset_id, run.id, name, labels, field)

    @checks_arguments
    def get_labels(self, evaluator: str) -> pd.DataFrame:
        """The ground truth that holds for this run's outputs, indexed by `__DATAPOINT_UID`."""
        run = self._record
        return ground_truth.series(self._service.labels.get(run.dataset_id, evaluator, run=run.id)).to_frame()

    @checks_arguments
    def list_labels(self, evaluator: str, disagreed: bool = False) -> pd.DataFrame:
        """A row for each person's `label`, with its `author`, whether it `settles`, and the row's `state` and `truth`.

        `disagreed` keeps the rows on which people differ, which have no truth until `settle_labels` gives them one.
        """
        return decisions.labels_frame(sheets.labelled(self._service, self._uid, evaluator, disagreed))

    @checks_arguments
    def settle_labels(self, evaluator: str, labels: ground_truth.Given) -> int:
        """Decide which label counts for some rows, and return how many that was. Each person's own label is kept."""
        run, filled = self._record, ground_truth.by_id(labels)
        return self._service.labels.add(run.dataset_id, evaluator, filled.labels, None, run.id, filled.stamps, True)

    @checks_arguments
    def adopt_labels(self, evaluator: str) -> int:
        """Declare that earlier labels of the same rows are about this run's outputs, and return how many that was."""
        return self._service.labels.adopt(self._uid, evaluator)

    @checks_arguments
    def new_question(self, evaluator: str) -> int:
        """Declare that from this run on the evaluator asks something else, and return how many labels stay behind."""
        return self._service.labels.new_question(self._uid, evaluator)
