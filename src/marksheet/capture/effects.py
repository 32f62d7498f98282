"""Whether a function may change something that outlives its call, so that one row's score depends on earlier rows."""

import ast
import dis
import inspect
from collections.abc import Collection, Iterator, Mapping
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from marksheet.capture import imports, source_nodes
from marksheet.capture.literals import Uncapturable

# The methods that change a value of the kinds that are ever copied to a child.
CHANGING = {
    *("append", "appendleft", "extend", "extendleft", "insert", "remove", "pop", "popleft", "popitem", "clear"),
    *("add", "discard", "update", "setdefault", "subtract", "sort", "reverse", "rotate", "move_to_end"),
    *("difference_update", "intersection_update", "symmetric_difference_update", "fill", "put", "resize"),
    *("fit", "partial_fit", "fit_transform", "fit_predict", "set_params", "__setitem__", "__setattr__", "__delitem__"),
}
_CHANGING_AN_ARGUMENT = {
    *("setattr", "delattr", "setitem", "delitem", "iadd", "copyto", "putenv", "insort", "insort_left", "insort_right"),
    *("heappush", "heappop", "heappushpop", "heapreplace", "heapify", "__setattr__"),
}
# These seldom name data, so they count even where they are not called at once, as in `map(seen.add, words)`.
_PASSED_ON = {"add", "append", "appendleft", "extend", "update", "setdefault", "pop", "popleft", "discard"}
_CONTAINERS = {"list", "set", "dict", "deque", "Counter"}
_STORES = {"STORE_ATTR", "STORE_SUBSCR", "STORE_SLICE", "DELETE_ATTR", "DELETE_SUBSCR"}
_COPIES = {"list", "set", "dict", "sorted", "sum", "len", "Counter", "pd.DataFrame", "pd.Series"}
MAKERS = {"__init__", "__new__", "__post_init__"}
_IMMUTABLE = (str, bytes, int, float, type(None))


class Change(NamedTuple):
    """It is `direct` if the code names a global or an enclosed variable. Otherwise the name may stand for one."""

    name: str
    direct: bool


def changes(function: FunctionType, is_entry: bool) -> list[Change]:
    """The arguments of the entry are a row's own. Those of a helper may be anything."""
    code = function.__code__
    found = [
        Change(step.argval, True)
        for part in source_nodes.nested(code)
        for step in dis.get_instructions(part)
        if step.opname in ("STORE_GLOBAL", "DELETE_GLOBAL")
        or (step.opname == "STORE_DEREF" and step.argval in code.co_freevars)
    ]
    try:
        node = source_nodes.of_function(function).node
    except Uncapturable:
        # The methods that `dataclass` writes have no source, and change nothing that exists already.
        harmless = code.co_name in MAKERS or code.co_qualname.startswith("__create_fn__")
        return found + ([] if harmless else _without_source(code))
    known = {**function.__globals__, **source_nodes.enclosed(function)}
    outside = {name: not (isinstance(held, _IMMUTABLE) or imports.is_library(held)) for name, held in known.items()}
    modules = [name for name, held in known.items() if isinstance(held, ModuleType)]
    passed = {
        each.name
        for each in inspect.signature(function, follow_wrapped=False).parameters.values()
        if not (each.default is each.empty or isinstance(each.default, _IMMUTABLE))
        or not (is_entry or each.annotation in _IMMUTABLE)
    }
    return found + list(Flow(node, outside, modules, passed).changes())


def body_of(function: Any) -> list[ast.AST]:
    statements = function.body if isinstance(function.body, list) else [function.body]
    return [part for statement in statements for part in ast.walk(statement)]


def own_names(function: Any) -> set[str]:
    """The parameters and variables of a function, and of those inside it."""
    nodes = list(ast.walk(function))
    names = {part.arg for part in nodes if isinstance(part, ast.arg)}
    names |= {part.id for part in nodes if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store)}
    names |= {name for part in nodes if part is not function and isinstance(name := getattr(part, "name", 0), str)}
    outer = [part for part in nodes if isinstance(part, ast.Global)]
    return names - {name for part in outer for name in part.names}


def _without_source(code: CodeType) -> list[Change]:
    steps = [step for part in source_nodes.nested(code) for step in dis.get_instructions(part)]
    named = {step.argval for step in steps if step.opcode in dis.hasname} & (CHANGING | _CHANGING_AN_ARGUMENT)
    stores = any(step.opname in _STORES or (step.opname == "BINARY_OP" and "=" in step.argrepr) for step in steps)
    return [Change(code.co_name, False)] if named or stores else []


class Flow:
    """Follows values from outside the call into local names, in any order of statements.

    `outside` says of each outer name whether its value can be changed, and `modules` are among those names. `passed`
    are the parameters that may hold such a value.
    """

    def __init__(self, node: Any, outside: Mapping[str, bool], modules: Collection[str], passed: set[str]) -> None:
        self.nodes = body_of(node)
        own = own_names(node)
        self.outside, self.modules = {name: outside[name] for name in outside.keys() - own}, set(modules) - own
        parameters = [part.arg for part in ast.walk(node.args) if isinstance(part, ast.arg)]
        making = set(parameters[:1] if getattr(node, "name", None) in MAKERS else ())
        self.shared = passed - making
        self.shared |= {part.arg for part in self.nodes if isinstance(part, ast.arg)}
        given = {part.arg for part in self.nodes if isinstance(part, ast.arg)} | set(parameters)
        made = {target for target, value in self._assignments() if _is_new(value)}
        made |= {node.target for node in self.nodes if isinstance(node, ast.AugAssign)}
        bound = [part for part in self.nodes if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store)]
        loops = {node.target for node in self.nodes if isinstance(node, ast.For | ast.AsyncFor | ast.comprehension)}
        # These are always the call's own objects, whatever they hold.
        self.new = {part.id for part in bound} & own - given
        self.new -= {part.id for part in bound if part not in made or part in loops}
        self.new |= making
        before = -1
        while before < (before := len(self.shared)):
            for target, value in self._assignments():
                if self._is_shared(value):
                    self.shared |= {part.id for part in ast.walk(target) if isinstance(part, ast.Name)} & own

    def _assignments(self) -> Iterator[tuple[ast.AST, ast.AST]]:
        for node in self.nodes:
            match node:
                case ast.Assign(targets, value):
                    yield from ((target, value) for target in targets)
                case ast.AnnAssign(target, _, ast.expr() as value) | ast.NamedExpr(target, value):
                    yield target, value
                case ast.For(target, value) | ast.AsyncFor(target, value) | ast.comprehension(target, value):
                    yield target, value
                case ast.Call(ast.Attribute(target, name), arguments) if name in CHANGING:
                    yield from ((target, argument) for argument in arguments)
                case ast.Match(value, cases):
                    names = (getattr(part, "name", None) for each in cases for part in ast.walk(each.pattern))
                    yield from ((ast.Name(name), value) for name in names if name)
                case ast.withitem(value, ast.expr() as target):
                    yield target, value

    def _is_shared(self, node: ast.AST) -> bool:
        """Whether a value may be, or hold, one from outside."""
        match node:
            case ast.Name(name):
                return name in self.shared or self.outside.get(name, False)
            case ast.Compare() | ast.JoinedStr():
                return False
            case ast.Subscript(value):
                return self._is_shared(value)
        return any(map(self._is_shared, ast.iter_child_nodes(node)))

    def changes(self) -> Iterator[Change]:
        for node in self.nodes:
            for target in _changed(node):
                root = target
                while isinstance(root, ast.Attribute | ast.Subscript):
                    root = root.value
                name = root.id if isinstance(root, ast.Name) else ast.unparse(root)
                # `np.add(a, b)` and `os.remove(path)` change no module.
                calls_module = _is_call(node) and name in self.modules
                if target is root and (calls_module or name in self.new):
                    continue
                if self._is_shared(target) or (name in self.outside and not _is_call(node)):
                    yield Change(name, name in self.outside)


def _is_call(node: ast.AST) -> bool:
    """A call, or a method that is taken to be called later."""
    return isinstance(node, ast.Call) or isinstance(getattr(node, "ctx", None), ast.Load)


def _is_new(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return ast.unparse(node.func) in _COPIES or getattr(node.func, "attr", None) in ("copy", "split")
    displays = ast.List | ast.Set | ast.Dict | ast.ListComp | ast.SetComp | ast.DictComp
    return isinstance(node, displays | ast.Constant | ast.BinOp)


def _changed(node: ast.AST) -> Iterator[ast.expr]:
    """The values that a node changes in place."""
    match node:
        case ast.Attribute(value, _, ast.Store() | ast.Del()) | ast.Subscript(value, _, ast.Store() | ast.Del()):
            yield value
        case ast.Attribute(value, name) if name in _PASSED_ON:
            yield value
        # That of an array works in place, and that of a text returns its parts.
        case ast.Expr(ast.Call(ast.Attribute(value, "partition"))):
            yield value
        case ast.Call(ast.Name("next"), [ast.Name() | ast.Attribute() as value, *_]):
            yield value
        case ast.Call(ast.Attribute(ast.Name(kind), name), [value, *_]) if kind in _CONTAINERS and name in CHANGING:
            yield value
        case ast.AugAssign(ast.Name() as target, _, value) if not isinstance(value, ast.Constant | ast.JoinedStr):
            yield target
        case ast.Call(function, arguments, keywords):
            name = getattr(function, "attr", getattr(function, "id", ""))
            if name in _CHANGING_AN_ARGUMENT:
                yield from arguments[:1]
            yield from (keyword.value for keyword in keywords if keyword.arg == "out")
            if isinstance(function, ast.Attribute) and (
                name in CHANGING or any(keyword.arg == "inplace" for keyword in keywords)
            ):
                yield function.value
