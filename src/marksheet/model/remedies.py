"""Remedies that each interface words for its own user.

Code below the interfaces does not know who will read a message, so it writes `f"Give {remedy('header_row', 3)}."`.
That puts the remedy's name and values in the text, between two of the code points that Unicode sets aside for a
program's own use. The text can then be joined, stored and sent like any other. As it leaves the service, `worded` gives
`--header-row 3`, `header_row=3` or 3 in “Header row”, and changes nothing outside those marks.
"""

import re
import shlex
from typing import Literal
from urllib.parse import quote, unquote

from marksheet.model.wordings import WORDINGS

Interface = Literal["command", "python", "page", "graphql"]

START, _END = "\ufdd0", "\ufdd1"
# Names the interface of a server's client. Without it, the answer has the command's words.
HEADER = "Marksheet-Interface"

# A limit on a message's length may have cut a remedy, and left an ellipsis.
_MARKED = re.compile(f"{START}(?P<name>[a-z_]*)(?P<values>(?:/[A-Za-z0-9_.~%-]*)*)(?:(?P<whole>{_END})|(?=…))")


class _Value(str):
    def __format__(self, spec: str) -> str:
        return shlex.quote(str(self)) if spec == "sh" else str(self)


def remedy(name: str, *values: object) -> str:
    """A row of `WORDINGS` with the values for its blanks, to be put in a message."""
    if (name, len(values)) not in WORDINGS:
        raise LookupError(f"No remedy {name!r} takes {len(values)} values.")
    return START + "/".join([name, *(quote(str(value), "", errors="surrogatepass") for value in values)]) + _END


def named(text: str) -> set[str]:
    """The names of the remedies in a message."""
    return {found["name"] for found in _MARKED.finditer(text)}


def worded(text: str, interface: Interface) -> str:
    def words(found: re.Match[str]) -> str:
        if not found["whole"]:
            return ""
        values = [_Value(unquote(value, errors="replace")) for value in found["values"].split("/")[1:]]
        if wording := WORDINGS.get((found["name"], len(values))):
            return str(getattr(wording, interface).format(*values))
        return found[0]

    return _MARKED.sub(words, text) if START in text else text
