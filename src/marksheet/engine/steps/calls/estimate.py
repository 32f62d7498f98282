"""What a step that calls a model would use, found without calling it."""

import secrets
from collections.abc import Iterable

from marksheet.engine.steps.calls.items import Asking, Item
from marksheet.llm import prices
from marksheet.llm.bundling import Room
from marksheet.llm.completions import Request, Tokens
from marksheet.model.errors import RowError
from marksheet.model.judges import Estimate, Rendered

_BYTES_IN_A_TOKEN = 4
# A short reply, a usual one, and a long one where no cap is set.
_SHORT, _USUAL, _LONG = 10, 150, 2_000
# Begins the text that stands for an output which has yet to be made.
UNMADE = f"<output {secrets.token_hex(4)} "

Lengths = tuple[int, int, int]


class Estimator:
    """Counts the calls that rows need next, and the sequels that their questions announce.

    `outputs` are the tokens that an output may have, where the rows hold stand-ins.
    """

    def __init__(self, name: str, asking: Asking, cache: bool, outputs: Lengths = (0, 0, 0)) -> None:
        self.asking, self._name, self._cache, self._outputs = asking, name, cache, outputs
        cap = Request("", (), asking.start.parameters).token_cap or _LONG
        self.lengths: Lengths = (0, 0, 0) if asking.start.embeds else (min(_SHORT, cap), min(_USUAL, cap), cap)
        # The requests that the texts to embed fill, and the last of them.
        self._bundles, self._room = 1, Room()
        self._rows = self._errors = self._calls = self._cached = self._size = self._unmade = 0
        self._seen = set[int]()
        self._example: Rendered | None = None

    def add(self, items: Iterable[Item]) -> None:
        """A row whose answers are all cached is left with its outcome."""
        for item in items:
            self._rows += 1
            self._errors += isinstance(item.outcome, RowError)
            if item.calls and not self._example:
                self._example = Rendered(item.id, item.calls[0].request.messages, None)
            while item.calls and all(call.cached is not None for call in item.calls):
                self._cached += len(item.calls)
                if self.asking.advance(item, [call.cached for call in item.calls]):
                    self.asking.look_up([item])
            for call in item.calls:
                if call.cached is not None or (self._cache and hash(call.key) in self._seen):
                    self._cached += 1
                else:
                    self._seen.add(hash(call.key))
                    text = call.request.text
                    self._calls, self._size = self._calls + 1, self._size + len(text.encode())
                    self._unmade += UNMADE in text
                    if call.request.embeds and not self._room.take(size := len(text.encode())):
                        self._bundles, self._room = self._bundles + 1, Room(1, size)
            if item.sequel and not (self._cache and hash((item.calls[-1].key, item.sequel)) in self._seen):
                self._seen.add(hash((item.calls[-1].key, item.sequel)))
                self._calls, self._size = self._calls + 1, self._size + len(item.sequel.encode())
                self._unmade += 1

    def fail(self, rows: int) -> None:
        """Rows that an earlier step gives an error."""
        self._rows, self._errors = self._rows + rows, self._errors + rows

    def estimate(self, batch: bool = False) -> Estimate:
        model, calls = self.asking.start.model, self._calls
        if calls and self.asking.start.embeds:
            calls, batch = self._bundles, False
        prompts = [self._size // _BYTES_IN_A_TOKEN + self._unmade * length for length in self._outputs]
        # In a run of batches, the first call is an ordinary one.
        share = (1 + (calls - 1) * prices.BATCH_SHARE) / calls if batch and calls else 1.0
        least, cost, most = (each and each * share for each in map(self._cost, prompts, self.lengths))
        return Estimate(
            *(self._name, model, self._rows, self._errors, calls, self._cached),
            *(prompts[1], calls * self.lengths[1], cost, self._example),
            cost_range=None if least is None or most is None else (least, most),
            reply_range=(self.lengths[0], self.lengths[2]),
            unmade=self._unmade,
        )

    def _cost(self, prompts: int, reply: int) -> float | None:
        if not self._calls:
            return 0.0
        start, tokens = self.asking.start, Tokens(prompts // self._calls, reply)
        each = prices.cost(self.asking.connection, start.model, tokens, prices.tier_of(start.parameters))
        return None if each is None else each * self._calls
