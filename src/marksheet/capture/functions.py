"""Turns a live function into source that holds all it uses, so that a version outlives its script or notebook."""

import ast
import builtins
import inspect
import itertools
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FunctionType, ModuleType
from typing import Any

from marksheet.capture import credentials, definitions, environment, imports
from marksheet.capture.definitions import Definition
from marksheet.capture.excerpts import Excerpt, Use
from marksheet.capture.files import local_modules
from marksheet.capture.fragments import Fragment, assemble
from marksheet.capture.literals import Literals, Uncapturable
from marksheet.capture.modules import check_as_imported
from marksheet.capture.scopes import MISSING, Scope
from marksheet.capture.survey import Survey, survey
from marksheet.evaluators.code.loading import FREE_IMPORTS
from marksheet.model.errors import InvalidInput
from marksheet.model.evaluators import Code

_MODULE_NAMES = {"__name__", "__file__", "__doc__", "__package__", "__spec__", "__builtins__"}
_CREATE = "Create it inside the function, or in a helper decorated with functools.cache."


def _refused(name: str, reason: object, remedy: str = _CREATE) -> InvalidInput:
    return InvalidInput(f"`{name}` cannot be stored with the evaluator, because {reason}. {remedy}")


def from_function(function: Callable[..., Any], seen: Survey | None = None, cautious: bool = False) -> Code:
    """The function's text, with the imports, helpers and present values that it uses, if those are all of it.

    `cautious` is for a caller that can do without: it refuses any text that the user's source does not show.
    """
    inner = inspect.unwrap(function)
    label = getattr(function, "__name__", type(function).__name__)
    main = None
    if isinstance(inner, FunctionType) and not inspect.ismethod(function):
        try:
            found = definitions.find(function, inner.__globals__)
            main = found if found and found.decorated else definitions.find(inner, inner.__globals__)
        except Uncapturable as reason:
            raise _refused(label, reason, "Define it with `def` in a file or a notebook cell, and run that.") from None
    if main is None or isinstance(main.source_node.node, ast.Lambda):
        kind = "a lambda" if main else f"of type {type(function).__name__}"
        raise _refused(label, f"it is {kind}, not a function made by `def`", "Write a `def` that calls it.")
    name = main.source_node.node.name
    seen = seen or survey(function)
    capture = _Capture(main.scope.namespace, seen, cautious)
    last = capture.bind(name, function if main.decorated else inner, main.scope, definition=main)
    if function is not inner and not main.decorated:
        # The inputs are read from the `def`, so a wrapper that was applied by a call takes its name afterwards.
        wrapper = capture.bind(f"{name}_wrapper", function, main.scope)
        capture.fragments[last := ""] = Fragment(f"{name} = {wrapper}", needs={name: True, wrapper: True})
    source = assemble(capture.fragments, last)
    if seen.unstorable:
        raise _refused(label, seen.unstorable, "Undo that, or do it inside the function.")
    modules = local_modules(source, capture.filename, imports.own_roots(source))
    for key, module in modules.items():
        try:
            check_as_imported(key, module.source)
        except Uncapturable as reason:
            remedy = "Import it at the top of the file, and name the members that the function uses."
            raise _refused(key, reason, remedy) from None
    texts = {key: fragment.text for key, fragment in capture.fragments.items()} | {
        k: m.source for k, m in modules.items()
    }
    for holder, text in texts.items():
        if variable := environment.secret_in(text):
            remedy = f'Read it with os.environ["{variable}"] instead.'
            raise _refused(holder, f"it holds the value of the environment variable {variable}", remedy)
    return Code(source, name, capture.filename, modules)


class _Capture:
    """Gathers one fragment for each name. All share one namespace, so a name with a second meaning is numbered."""

    def __init__(self, home: dict[str, Any], seen: Survey, cautious: bool) -> None:
        self.home, self.writes, self.sends, self.cautious = home, seen.writes, seen.sends, cautious
        self.filename = "evaluator.py"
        self.fragments: dict[str, Fragment] = {}
        self.values: dict[str, Any] = {}

    @contextmanager
    def _attempt(self, fragment: Fragment) -> Iterator[None]:
        """Leaves nothing behind of what fails."""
        before = dict(self.fragments), dict(self.values), dict(fragment.needs)
        try:
            yield
        except (Uncapturable, InvalidInput):
            self.fragments, self.values, fragment.needs = before
            raise

    def bind(
        self, wanted: str, value: Any, scope: Scope, definition: Definition | None = None, made_as: str = ""
    ) -> str:
        """Capture a value, and return its name in the stored source. It is a member of the variable `made_as`."""
        numbered = itertools.chain([wanted], (f"{wanted}_{number}" for number in itertools.count(2)))
        name = next(name for name in numbered if self.values.get(name, value) is value)
        if name not in self.values:
            twin = self._name_of(value)
            self.values[name] = value
            self.fragments[name] = fragment = Fragment()
            try:
                if definition:
                    self._define(name, value, definition, fragment)
                else:
                    variable = made_as or wanted
                    self._fill(name, variable, twin, scope if scope.is_local(variable) else scope.module, fragment)
            except Uncapturable as reason:
                raise _refused(wanted, reason) from None
        return name

    def _name_of(self, value: Any) -> str | None:
        # Equal constants may be one object by chance.
        if value is MISSING or isinstance(value, int | float | str | bytes | tuple | None):
            return None
        return next((name for name, held in self.values.items() if held is value), None)

    def _fill(self, name: str, wanted: str, twin: str | None, scope: Scope, fragment: Fragment) -> None:
        value = self.values[name]
        if value is vars(builtins).get(name, fragment):
            return
        home = self.home.get("__name__", "")
        if source := imports.as_written(wanted, value, scope) or imports.by_identity(value, home):
            if member := imports.overridden(wanted, scope):
                raise _refused(wanted, f"`{member}` was set after its import", "Set it inside the function.")
            fragment.imports.add(imports.statement(*source, name))
        elif value is MISSING:
            raise _refused(wanted, "it is not defined", "Define or import it first.")
        elif twin:
            fragment.text, fragment.needs = f"{name} = {twin}", {twin: True}
        elif type(value) is object:
            fragment.text = f"{name} = {self._literals(scope, fragment).refer(object)}()"
        elif text := self._literals(scope, fragment).named_tuple(value):
            fragment.text = f"{name} = {text}"
        elif definition := definitions.find(value, self.home):
            self._define(name, value, definition, fragment)
        else:
            nodes = [event.node for event in scope.events(wanted)]
            fragment.text = f"{name} = {self._written(name, value, nodes, scope, fragment)}"

    def _written(
        self, name: str, value: Any, nodes: list[ast.AST], scope: Scope, fragment: Fragment, inner: bool = False
    ) -> str:
        """Every stored value passes here. `nodes` made it, and an `inner` one may be a name for a function."""
        literals = self._literals(scope, fragment)
        text = literals.item(value) if inner else literals.cached(value) or literals.write(value)
        if environment.derives_from_environment(nodes, text, scope):
            if variable := environment.variable_holding(value, nodes, scope):
                return f"{literals.refer(os)}.environ[{variable!r}]"
            if not environment.is_harmless(text, scope):
                raise Uncapturable("it comes from an environment variable, whose value is never stored")
        if reason := credentials.risk(name, text, nodes, scope, self.cautious, self.sends):
            raise _refused(name, reason, credentials.REMEDY)
        return text

    def _literals(self, scope: Scope, fragment: Fragment) -> Literals:
        def refer(value: Any) -> str:
            name = self._name_of(value) or self.bind(self._suggest(value, scope), value, scope)
            fragment.need(name, True)
            return name

        return Literals(refer)

    def _suggest(self, value: Any, scope: Scope) -> str:
        """A name for a value that is inside another, which takes no name that the user's code may mean otherwise."""
        own = str(getattr(value, "__name__", "")).rpartition(".")[2].replace("<lambda>", "function")
        if scope.value(own) is value:
            return own
        if held := scope.name_of(value):
            return held
        if not own.isidentifier():
            raise Uncapturable(f"it holds a value of type {type(value).__name__}, which cannot be written as source")
        return own if scope.value(own) is MISSING else f"{own}_"

    def _define(self, name: str, value: Any, definition: Definition, fragment: Fragment) -> None:
        subject, source_node, scope, decorated = definition
        excerpt = Excerpt(source_node.unit.lines, source_node.node, decorated)
        literals = self._literals(scope, fragment)
        for label, expression, now in definitions.evaluated(subject, excerpt.node):
            if isinstance(expression, ast.Name) and scope.value(expression.id) is now:
                continue
            text = self._written(label, now, [expression], scope, fragment, inner=True)
            if isinstance(expression, ast.Name) or text != ast.unparse(expression):
                excerpt.replace(expression, text)
        for used in excerpt.decorating():
            if len(scope.events(used)) > 1 and not callable(scope.value(used)):
                raise Uncapturable(f"its decorator was given `{used}`, which may have changed since")
        fragment.postpones_annotations = source_node.unit.postpones
        self._copy(name, excerpt, scope, fragment)
        if fragment.needs.get(name):
            raise Uncapturable("its definition uses an earlier value of its own name")
        later = definitions.added(value, definition)
        lines = self._settings(name, getattr(source_node.node, "name", name), later, scope, fragment)
        if isinstance(value, FunctionType) and value.__code__.co_qualname.startswith("singledispatch."):
            cases = [case for case in vars(value)["registry"].items() if case[0] is not object]
            lines += [f"{name}.register({literals.item(kind)}, {literals.item(case)})" for kind, case in cases]
        fragment.text = "\n\n\n".join(filter(None, [fragment.text, "\n".join(lines)]))

    def _settings(
        self, name: str, wanted: str, attributes: dict[str, Any], scope: Scope, fragment: Fragment
    ) -> list[str]:
        """Statements that give a function or class the attributes that were set on it from outside."""
        nodes = [event.node for event in scope.events(wanted) if not event.binds]
        return [
            f"{name}.{k} = {self._written(k, held, nodes, scope, fragment, True)}" for k, held in attributes.items()
        ]

    def _member(self, use: Use, excerpt: Excerpt, scope: Scope) -> tuple[ast.expr, str] | None:
        """Capture only the part of a value that a mention reads, as that value is now. The rest may be anything."""
        value, name, variable, found = scope.value(use.name), use.name, use.name, None
        for node, is_item, key in excerpt.members(use):
            if isinstance(value, ModuleType) and imports.is_own(value.__name__) and not is_item and key in vars(value):
                scope, name, variable, value = Scope(vars(value), None), key, key, vars(value)[key]
            # A part and its whole would be two values, so code that changes either keeps the whole.
            elif not self.writes and (part := definitions.member(value, is_item, key, node)) is not MISSING:
                name, value = re.sub(r"\W", "_", f"{name}_{key}", flags=re.ASCII), part
            else:
                break
            found = node
        if found is None:
            return None
        # The new name must not be one that the excerpt has for something else.
        while name in excerpt.names or name in vars(builtins):
            name += "_"
        return found, self.bind(name, value, scope, made_as=variable)

    def _copy(self, name: str, excerpt: Excerpt, scope: Scope, fragment: Fragment) -> None:
        """Take an excerpt's text, and capture each name in it."""
        names: dict[str, str] = {}
        uses = excerpt.uses(scope.free)
        stored = {use.name for use in uses if use.stores}

        def take(use: Use) -> None:
            value = scope.value(use.name)
            if use.name == "__file__":
                self.filename = scope.namespace.get("__file__", self.filename)
            supplied = use.name in FREE_IMPORTS or use.name in stored
            if use.name in _MODULE_NAMES or (value is MISSING and supplied):
                return
            if member := self._member(use, excerpt, scope):
                excerpt.replace(*member)
                fragment.need(member[1], use.eager)
                return
            bound = self.bind(use.name, value, scope)
            if bound != use.name:
                excerpt.rename(use, bound)
            names[use.name] = bound
            fragment.need(bound, use.eager)

        for use in uses:
            take(use)
        for use in excerpt.annotations():
            # A function runs without the names in its annotations, if they are never evaluated.
            try:
                with self._attempt(fragment):
                    take(use._replace(eager=use.eager and not fragment.postpones_annotations))
            except (Uncapturable, InvalidInput):
                fragment.postpones_annotations |= use.eager
        for first, *path in excerpt.paths():
            if first in names and isinstance(module := scope.value(first), ModuleType):
                fragment.imports.update(imports.submodules(module, path))
        fragment.text = excerpt.text(name, scope.free, names, scope.package)
