"""Which fields of a frame, or keys of an object, code can reach. Only what its source proves is counted."""

import ast
from collections import Counter
from collections.abc import Collection

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


class _Unproved(Exception):
    pass


class Reach:
    def __init__(self, source: str, function: str) -> None:
        tree = ast.parse(source)
        nodes = list(ast.walk(tree))
        self._parents = {child: node for node in nodes for child in ast.iter_child_nodes(node)}
        bound = Counter(node.id for node in nodes if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load))
        bound.update(node.arg for node in nodes if isinstance(node, ast.arg))
        bound.update(node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef))
        self._constants = {
            target.id: node.value
            for node in nodes
            if isinstance(node, ast.Assign)
            for target in node.targets
            if isinstance(target, ast.Name) and bound[target.id] == 1 and isinstance(node.value, ast.Constant)
        }
        self._functions: dict[str, Function] = {
            node.name: node
            for node in nodes
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and bound[node.name] == 1
        }
        self._entry = self._functions.get(function)
        self._fields: Collection[str] = ()
        self._found: set[str] = set()
        self._followed: set[tuple[ast.AST, str]] = set()

    def columns(self, fields: Collection[str]) -> set[str] | None:
        """The columns that a frame function reads, or None if it may choose them by position or as it runs."""
        self._fields, self._found, self._followed = fields, set(), set()
        try:
            self._parameter(self._entry, 0)
        except _Unproved:
            return None
        return self._found

    def computes_keys(self) -> bool:
        """Whether a row function looks into an argument by a key that its source does not spell out."""
        if self._entry is None:
            return False
        parameters = {node.arg for node in ast.walk(self._entry.args) if isinstance(node, ast.arg)}
        for node in ast.walk(self._entry):
            if isinstance(node, ast.Name) and node.id in parameters:
                at: ast.AST | None = node
                while at and (step := self._lookup(at)):
                    at, key = step
                    if not isinstance(self._resolved(key), ast.Constant | ast.Slice | ast.UnaryOp):
                        return True
        return False

    def _lookup(self, node: ast.AST) -> tuple[ast.AST, ast.expr] | None:
        """The `node[key]` or `node.get(key)` around a node, and its key."""
        match parent := self._parents[node], self._parents.get(parent):
            case ast.Subscript(value=value, slice=key), _ if value is node:
                return parent, key
            case ast.Attribute(attr="get"), ast.Call(args=[key, *_]) as call if call.func is parent:
                return call, key
        return None

    def _resolved(self, key: ast.expr) -> ast.expr:
        return self._constants.get(key.id, key) if isinstance(key, ast.Name) else key

    def _parameter(self, function: ast.AST | None, number: int) -> None:
        if isinstance(function, ast.Name):
            function = self._functions.get(function.id)
        if not isinstance(function, Function) or getattr(function, "decorator_list", None):
            raise _Unproved
        if number >= len(parameters := [*function.args.posonlyargs, *function.args.args]):
            raise _Unproved
        self._variable(function, parameters[number].arg)

    def _variable(self, scope: ast.AST, name: str) -> None:
        if (scope, name) not in self._followed:
            self._followed.add((scope, name))
            for node in ast.walk(scope):
                if isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Load):
                    self._use(node)

    def _target(self, target: ast.expr) -> None:
        if not isinstance(target, ast.Name):
            raise _Unproved
        self._variable(self._scope(target), target.id)

    def _keys(self, keys: ast.expr) -> None:
        for key in map(self._resolved, keys.elts if isinstance(keys, ast.List) else [keys]):
            if not (isinstance(key, ast.Constant) and isinstance(key.value, str)):
                raise _Unproved
            self._found.add(key.value)

    def _scope(self, node: ast.AST) -> ast.AST:
        while node in self._parents and not isinstance(node, Function):
            node = self._parents[node]
        return node

    def _use(self, node: ast.AST) -> None:
        """Follow one use of the frame, or of one of its rows."""
        parent = self._parents[node]
        if lookup := self._lookup(node):
            self._keys(lookup[1])
            return
        match parent, self._parents.get(parent):
            case ast.Attribute(attr=method), ast.Call() as call if call.func is parent:
                self._method(method, call)
            case ast.Attribute(attr="loc" | "at"), ast.Subscript(slice=ast.Tuple(elts=[rows, keys])) if not isinstance(
                rows, ast.Lambda
            ):
                self._keys(keys)
            case ast.Return(), _ if self._scope(parent) is self._entry:
                pass
            case ast.Attribute(attr=name), _ if name in self._fields:
                self._found.add(name)
            case (ast.Attribute(attr="index" | "name" | "Index" | "empty") | ast.Call(func=ast.Name(id="len")), _):
                pass
            case ast.Call(func=function, args=args), _ if node in args:
                if any(isinstance(each, ast.Starred) for each in args):
                    raise _Unproved
                self._parameter(function, [each is node for each in args].index(True))
            case ast.Assign(targets=[target]), _:
                self._target(target)
            case _:
                raise _Unproved

    def _method(self, method: str, call: ast.Call) -> None:
        loop = self._parents[call]
        target = loop.target if isinstance(loop, ast.For | ast.comprehension) and loop.iter is call else None
        match method, call.args, target:
            case "copy" | "fillna" | "reset_index" | "assign", _, _:
                for each in call.keywords:
                    if isinstance(each.value, ast.Lambda) or ast.unparse(each.value) in self._functions:
                        self._parameter(each.value, 0)
                self._use(call)
            case "apply", [function], _ if {"axis=1", "axis='columns'"} & set(map(ast.unparse, call.keywords)):
                self._parameter(function, 0)
            case "iterrows", _, ast.Tuple(elts=[_, row]):
                self._target(row)
            case "itertuples", _, ast.Name() as row:
                self._target(row)
            case "to_dict", _, ast.Name() as row if ast.unparse(call).endswith("'records')"):
                self._target(row)
            case _:
                raise _Unproved
