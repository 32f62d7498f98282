"""Evaluators that are Python functions."""

from collections.abc import Callable, Mapping
from typing import Any, Self, final

from msgspec import structs

from marksheet.capture.live import stored
from marksheet.engine.processes import forkserver
from marksheet.model.errors import InvalidInput, shown
from marksheet.model.evaluators import Code, Scope
from marksheet.model.links import LinkSpec
from marksheet.sdk.arguments import checks_arguments
from marksheet.sdk.connection import current
from marksheet.sdk.evaluators import Evaluator, input_mapping


def _captured(function: Callable[..., Any], **settings: Any) -> Code:
    if (name := getattr(function, "__name__", None)) != "evaluate":
        raise InvalidInput(f"evaluate_function must be a function named 'evaluate', not {shown(name or function)}.")
    forkserver.warm(pandas=True)
    given = {key: value for key, value in settings.items() if value is not None}
    return structs.replace(stored(function), **given)


@final
class CodeEvaluator(Evaluator):
    """A Python function that gives each datapoint one of a criteria's labels. Every version's source is stored.

    >>> def evaluate(df):
    ...     return pd.DataFrame({"score": df["response"].str.len() > 10})
    >>> evaluator = CodeEvaluator.create(criteria.uid, evaluate)
    >>> evaluator.get_execution_result(evaluator.execute("train", sync=True))
    {'doc::0': {'score': 1}, 'doc::1': {'score': 0}}
    """

    _kind = "CODE"
    _version_key = "code_version_name"

    @classmethod
    @checks_arguments
    def create(
        cls,
        criteria_uid: int,
        evaluate_function: Callable[..., Any],
        version_name: str | None = None,
        *,
        paths: Mapping[str, str] | None = None,
        literals: Mapping[str, Any] | None = None,
        timeout: float | None = None,
        memory: int | None = None,
        scope: Scope | None = None,
        cache: bool | None = None,
    ) -> Self:
        """Give a criteria its one evaluator, whose first version is `v1` unless it is named.

        The function must be named `evaluate`. It takes a DataFrame indexed by `__DATAPOINT_UID` and returns one with
        `score` and optionally `rationale`, or it takes one row's fields and returns that row's score. The imports,
        helpers and plain values that it uses are stored with it. It is refused if it needs any other object.

        `paths` and `literals` map its inputs. `timeout` is the seconds allowed for a call, and `memory` the MB for a
        process. `scope` says whether a score depends on its row alone ("rows") or on the others too ("whole"). By
        default a frame function gets all the rows, unless its source proves that batches give the same scores.
        With `cache`, it is not called again on inputs for which it has given a result.
        """
        code = _captured(evaluate_function, timeout=timeout, memory_mb=memory, scope=scope, cache=cache)
        spec = LinkSpec(code.function, code, input_mapping(paths, literals), version_name=version_name)
        connection = current()
        return cls._of(connection, connection.service.criteria.attach(criteria_uid, spec))

    @checks_arguments
    def update(
        self,
        version_name: str | None = None,
        evaluate_function: Callable[..., Any] | None = None,
        *,
        paths: Mapping[str, str] | None = None,
        literals: Mapping[str, Any] | None = None,
        timeout: float | None = None,
        memory: int | None = None,
        scope: Scope | None = None,
        cache: bool | None = None,
    ) -> str:
        """Store a new version, and return its name. Past executions keep the version that they used.

        The arguments are those of `create`. The mapping and the limits stay as they were unless they are given.
        `scope` and `cache` do not, because each is a claim about one function.
        """
        if evaluate_function is None:
            raise InvalidInput("evaluate_function is required: pass the new function, named 'evaluate'.")
        last = self._code(None)
        timeout, memory = last.timeout if timeout is None else timeout, last.memory_mb if memory is None else memory
        code = _captured(evaluate_function, timeout=timeout, memory_mb=memory, scope=scope, cache=cache)
        return self._add_version(code, version_name, paths, literals)

    @checks_arguments
    def get_source(self, version_name: str | None = None) -> str:
        """The stored source of a version, by default the latest."""
        return self._code(version_name).source

    def _code(self, version_name: str | None) -> Code:
        definition = self._version(version_name).definition
        assert isinstance(definition, Code)
        return definition
