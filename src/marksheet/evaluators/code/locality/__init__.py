"""Decides whether a frame function may get its rows in batches: on the user's word, or on a proof from its source.

The proof allows a short list of operations, and gives up at anything else. It runs none of the code.
"""

import ast
import builtins
from collections import ChainMap

import pyarrow as pa

from marksheet.datasets.blocks import arrow_type
from marksheet.evaluators import paths
from marksheet.evaluators.code.loading import FREE_IMPORTS
from marksheet.evaluators.code.locality.frames import FrameCode, plain_value
from marksheet.evaluators.code.locality.names import bindings, check_annotations, imported, parameters
from marksheet.evaluators.code.locality.stateless import Stateless
from marksheet.evaluators.code.locality.values import (
    Column,
    Dtype,
    Frame,
    Function,
    Imported,
    Names,
    Plain,
    Unproven,
    Value,
    constant,
    gathered,
)
from marksheet.evaluators.code.signature import parse
from marksheet.evaluators.scorer import Plan
from marksheet.model.datasets import UID, Field
from marksheet.model.evaluators import Code
from marksheet.model.runs import Batching

_LONGEST_SOURCE = 200_000
_QUOTED = 80


def batching(code: Code, plan: Plan) -> Batching:
    if code.scope != "auto":
        return Batching(code.scope, f"its scope is {code.scope}", declared=True)
    if code.live and code.live.unstored:
        return Batching("whole", "it is a live callable, whose source is not all of it")
    if code.modules:
        return Batching("whole", f"it imports your module {next(iter(code.modules))}, which may keep state")
    if len(code.source) > _LONGEST_SOURCE:
        return Batching("whole", "its source is too long to follow")
    try:
        _prove(code, plan)
    except Unproven as error:
        quoted = (ast.get_source_segment(code.source, error.node) or "").partition("\n")[0]
        quoted = quoted if len(quoted) <= _QUOTED else f"{quoted[:_QUOTED]}…"
        return Batching("whole", f"`{quoted}` (line {getattr(error.node, 'lineno', 1)}) {error.why}")
    except RecursionError:
        return Batching("whole", "its source is nested too deeply to follow")
    return Batching("rows", "its source shows that no row can see another")


def _prove(code: Code, plan: Plan) -> None:
    module = _module(parse(code.source, code.filename))
    function = module.names[code.function]
    assert isinstance(function, Function) and isinstance(function.node, ast.FunctionDef)
    node = function.node
    frame, *options = (each.arg for each in parameters(node))
    given: dict[str, Value | None] = {**dict.fromkeys(bindings(node.body)), **dict.fromkeys(options, Plain())}
    positional = [*node.args.posonlyargs, *node.args.args]
    literals = plan.mapping.literal_mapping
    for each, default in [
        *zip(positional[::-1], node.args.defaults[::-1]),
        *zip(node.args.kwonlyargs, node.args.kw_defaults),
    ]:
        if default:
            given[each.arg] = plain_value(module, default)
    given |= {name: constant(literals[name]) for name in options if name in literals}
    given[frame] = _input(plan)
    FrameCode(Stateless(module.names.new_child(given))).run(node.body)


def _module(tree: ast.Module) -> Stateless:
    """Any other statement at the top of the file could change what a name or a library means."""
    free = {alias: Imported(library) for alias, library in FREE_IMPORTS.items()}
    names: Names = ChainMap(dict(free))
    body = [node for node in tree.body if not _does_nothing(node)]
    names.update({name: None for name in bindings(body) if name not in free})
    module = Stateless(names)

    def bind(node: ast.stmt, name: str, value: Value) -> None:
        if names[name] not in (None, value) or hasattr(builtins, name):
            raise Unproven(node, f"gives {name} a second meaning")
        names[name] = value

    for node in body:
        match node:
            case ast.Import() | ast.ImportFrom():
                for name, library in imported(node):
                    bind(node, name, library)
            case ast.FunctionDef(name):
                bind(node, name, module.define(node))
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                check_annotations(getattr(node, "annotation", None))
                bind(node, name, module.define(value) if isinstance(value, ast.Lambda) else plain_value(module, value))
            case _:
                raise Unproven(node)
    return module


def _does_nothing(node: ast.stmt) -> bool:
    match node:
        case ast.Expr(ast.Constant()):
            return True
        case ast.If(ast.Compare(ast.Name("__name__"), [ast.Eq()], [ast.Constant("__main__")]), _, []):
            return True
    return False


def _input(plan: Plan) -> Frame:
    """The frame as `FrameScorer` builds it."""
    found = {name: _field(field) for name, field in plan.fields.items() if name != UID}
    mapped = {}
    for name, text in plan.mapping.path_mapping.items():
        whole = paths.whole_field(text, plan.fields)
        mapped[name] = found[whole] if whole in found else Column("object")
    constants = {name: gathered(constant(value).kind) for name, value in plan.mapping.literal_mapping.items()}
    return Frame(found | mapped | constants)


def _field(field: Field) -> Column:
    dtypes: dict[pa.DataType | None, Dtype] = {
        pa.large_string(): "text",
        pa.bool_(): "bool",
        pa.int64(): "int",
        pa.float64(): "float",
    }
    dtype, gaps = dtypes.get(arrow_type(field), "object"), "gap" in field.kinds
    return Column("masked" if gaps and dtype in ("bool", "int") else dtype, gaps)
