"""Reading forms and queries."""

import re
from collections.abc import Iterable
from typing import Any, TypeVar, get_origin
from urllib.parse import parse_qsl

import msgspec
from starlette.datastructures import FormData, ImmutableMultiDict, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from marksheet.model import limits
from marksheet.model.errors import InvalidInput, shown
from marksheet.server.requests import pieces

S = TypeVar("S", bound=msgspec.Struct)

# The fields in which a name or a URL is typed. All others arrive as they were sent, since a space may belong to code,
# a prompt, a literal value, or an id or a field of the user's data.
_TRIMMED = re.compile(r"(\w+_)?(name|url|variable|model|connection|function|encoding)")


def _trimmed(fields: Iterable[tuple[str, str | UploadFile]]) -> FormData:
    return FormData([(n, v.strip() if isinstance(v, str) and _TRIMMED.fullmatch(n) else v) for n, v in fields])


async def read(request: Request, files: bool = False, limit: int = limits.REQUEST_BYTES) -> FormData:
    try:
        if files and request.headers.get("content-type", "").startswith("multipart/form-data"):
            stream = (piece async for piece in pieces(request, limits.UPLOAD_BYTES))
            return _trimmed((await MultiPartParser(request.headers, stream, max_files=1).parse()).multi_items())
        body = b"".join([piece async for piece in pieces(request, limit)]).decode(errors="replace")
        return _trimmed(parse_qsl(body, keep_blank_values=True, max_num_fields=limits.LISTED))
    except InvalidInput:
        raise
    except (MultiPartException, ValueError):
        raise InvalidInput("The form could not be read. Reload its page and send it again.") from None


def parse(given: ImmutableMultiDict[str, Any], shape: type[S]) -> S:
    """Fields that are empty or absent take their defaults. A list or a tuple takes every value of its name."""
    values: dict[str, Any] = {}
    for field in msgspec.structs.fields(shape):
        name = field.encode_name
        # Browsers send every line break as CRLF.
        if texts := [each.replace("\r\n", "\n") for each in given.getlist(name) if each and isinstance(each, str)]:
            values[field.name] = _converted(name, texts, field.type)
        elif field.required:
            raise InvalidInput(f"The field {name!r} is empty. Fill it in.")
    return shape(**values)


def _converted(name: str, texts: list[str], hint: Any) -> Any:
    value = texts if get_origin(hint) in (list, tuple) else texts[-1]
    try:
        return msgspec.convert(value, hint, strict=False)
    except msgspec.ValidationError as error:
        raise InvalidInput(f"The field {name!r} cannot be {shown(value)}. {error}.") from None
