"""Puts captured statements in an order that runs."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from marksheet.model.errors import InvalidInput


@dataclass
class Fragment:
    """The statements that make one name. `needs` maps each name they use to whether it must exist beforehand."""

    text: str = ""
    imports: set[str] = field(default_factory=set)
    needs: dict[str, bool] = field(default_factory=dict)
    postpones_annotations: bool = False

    def need(self, name: str, eager: bool) -> None:
        self.needs[name] = eager or self.needs.get(name, False)


def assemble(fragments: Mapping[str, Fragment], last: str) -> str:
    # An assignment may call a helper, so everything that a fragment can reach goes first where it can.
    # Only a cycle prevents that, and then the second pass puts first what cannot wait.
    order = _after_needs([last], lambda name: fragments[name].needs)
    order = _after_needs(order, lambda name: [need for need, eager in fragments[name].needs.items() if eager])
    places = {name: place for place, name in enumerate(order)}
    for name in order:
        if late := [need for need, eager in fragments[name].needs.items() if eager and places[need] > places[name]]:
            raise InvalidInput(
                f"`{name}` and `{late[0]}` cannot be stored with the evaluator, because each is made from the other. "
                "Connect them inside a function."
            )
    used = [fragments[name] for name in order]
    imports = {line for fragment in used for line in fragment.imports}
    imports -= {line.rpartition(".")[0] for line in imports if line.startswith("import ") and " as " not in line}
    future = "from __future__ import annotations" if any(fragment.postpones_annotations for fragment in used) else ""
    source = "\n\n".join(filter(None, [future, "\n".join(sorted(imports, key=lambda line: (line[0] == "f", line)))]))
    previous = ""
    for text in (fragment.text for fragment in used if fragment.text):
        gap = "\n\n\n" if _is_block(text) or _is_block(previous) else "\n" if previous else "\n\n"
        source, previous = source + gap + text if source else text, text
    return source + "\n"


def _is_block(text: str) -> bool:
    return text.startswith(("def ", "async ", "class ", "@"))


def _after_needs(names: Iterable[str], needs: Callable[[str], Iterable[str]]) -> list[str]:
    order: list[str] = []
    seen: set[str] = set()

    def visit(name: str) -> None:
        if name not in seen:
            seen.add(name)
            for need in needs(name):
                visit(need)
            order.append(name)

    for name in names:
        visit(name)
    return order
