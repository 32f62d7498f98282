"""A callable as it is in memory, called by name as stored code is."""

import dis
import inspect
import io
import pickle
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context
from functools import partial
from itertools import takewhile
from typing import Any, NamedTuple, TypeGuard

from marksheet.evaluators.code import loading
from marksheet.model.errors import InvalidInput, shown
from marksheet.model.evaluators import Code

# The task's place among the names of a run's evaluators, which are never empty.
TASK = ""
_IDLE_STEPS = ("RESUME", "NOP", "COPY_FREE_VARS", "PUSH_NULL", "EXTENDED_ARG")


class Held(NamedTuple):
    """Children get the pickle. Without one the callable itself is called, `at_once` calls at a time.

    One that is `in_turn` may depend on the order of its calls. `files` hold the user's own code, and `context` has the
    caller's context variables. `settings` are plain values in its libraries. `unseen` says why it may have state
    that neither those nor its fingerprint show, so that its results cannot be cached.
    """

    function: Callable[..., Any]
    pickled: bytes | None
    in_turn: bool
    files: frozenset[str]
    context: Context
    at_once: int = 1
    settings: tuple[tuple[str, str, Any], ...] = ()
    unseen: str | None = None


def parameters_of(function: Callable[..., Any]) -> list[inspect.Parameter]:
    """Those that a row may fill, which the keywords of a partial are not."""
    try:
        found = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        raise InvalidInput(
            f"Python cannot tell the parameters of {shown(function)}. Wrap it, as in `lambda output: f(output)`."
        ) from None
    return [each for each in found if not (isinstance(function, partial) and each.name in function.keywords)]


def is_async(function: Callable[..., Any], depth: int = 8) -> bool:
    """Also if it only hands its inputs on to an async function, as `lambda text: answer(text, "large")` does."""
    inner = inspect.unwrap(function, stop=inspect.iscoroutinefunction)
    if isinstance(inner, partial):
        return is_async(inner.func, depth)
    if inspect.iscoroutinefunction(inner) or inspect.iscoroutinefunction(type(inner).__call__):
        return True
    return depth > 0 and callable(callee := _sole_callee(inner)) and is_async(callee, depth - 1)


def _sole_callee(function: Callable[..., Any]) -> object:
    """What a function calls, if its whole body is `return NAME.ATTRIBUTE(...)` with no other call. Else None."""
    if not inspect.isfunction(function):
        return None
    steps = [each for each in dis.get_instructions(function) if each.opname not in _IDLE_STEPS]
    calls = [each for each in steps if each.opname.startswith("CALL")]
    if calls != steps[-2:-1] or any(each.opname.startswith(("STORE", "POP", "JUMP")) for each in steps):
        return None
    found = None
    if steps[0].opname == "LOAD_GLOBAL":
        found = function.__globals__.get(steps[0].argval)
    elif steps[0].opname == "LOAD_DEREF":
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or ()))
        with suppress(KeyError, ValueError):
            found = cells[steps[0].argval].cell_contents
    for step in takewhile(lambda each: each.opname in ("LOAD_ATTR", "LOAD_METHOD"), steps[1:]):
        # A property is not run.
        found = inspect.getattr_static(found, step.argval, None)
    return found


def by_name(function: Callable[..., Any], finish: Callable[[Callable[[], Any]], Any]) -> Callable[..., Any]:
    """A plain function that takes every input by name. `finish` makes the call, and awaits what it returns."""
    parameters = parameters_of(function)
    positional = [each.name for each in parameters if each.kind is each.POSITIONAL_ONLY]

    def call(*given: Any, **inputs: Any) -> Any:
        placed = [inputs.pop(name) for name in positional[len(given) :] if name in inputs]
        return finish(partial(function, *given, *placed, **inputs))

    call.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return call


def unpickled(pickled: bytes) -> Callable[..., Any]:
    """For child processes only."""
    unpickler = pickle.Unpickler(io.BytesIO(pickled))
    function: Callable[..., Any] = unpickler.load()
    values, files = unpickler.load()
    for module, name, value in values:
        setattr(module, name, value)
    if hasattr(time, "tzset"):
        # This process may have started before the caller set TZ.
        time.tzset()
    loading.user_files.update(files)
    if not is_async(function):
        return by_name(function, partial(_awaited, []))
    named = by_name(function, lambda call: call())

    async def awaiting(*given: Any, **inputs: Any) -> Any:
        outcome = named(*given, **inputs)
        return await outcome if inspect.isawaitable(outcome) else outcome

    awaiting.__signature__ = inspect.signature(named)  # type: ignore[attr-defined]
    return awaiting


def _awaited(loops: list[Any], call: Callable[[], Any]) -> Any:
    """A lambda may return the coroutine of an async function."""
    if not inspect.iscoroutine(outcome := call()):
        return outcome
    if not loops:
        import asyncio

        loops.append(asyncio.Runner())
    return loops[0].run(outcome)


def is_unstored(definition: object) -> TypeGuard[Code]:
    return isinstance(definition, Code) and bool(definition.live and definition.live.unstored)


def check_stored(name: str, definition: object, remedy: str) -> None:
    if is_unstored(definition) and definition.live:
        raise InvalidInput(
            f"{name!r} ran live in a Python program, and its code is not in the store. {remedy} "
            f"({definition.live.unstored})"
        )


def caveats(definition: object) -> list[str]:
    """The guarantees that running live gave up."""
    if not isinstance(definition, Code) or not (live := definition.live):
        return []
    found = []
    if live.in_caller:
        found.append(
            f"It was called in the process that started the run, because {live.in_caller}. So it had no process for "
            "each core, no cluster, no memory limit, no guard against a crash and no log of what it printed, and its "
            "time limit could not stop every call."
        )
    if live.unstored:
        found.append(f"Its code is not stored, so only the program that holds it can resume it. {live.unstored}")
    return found
