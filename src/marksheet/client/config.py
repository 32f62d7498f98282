"""Evaluators listed in a TOML file."""

import tomllib
from pathlib import Path

from marksheet.client.drafts import Draft, Entry
from marksheet.client.settings import checked, refuse_unknown
from marksheet.model.errors import InvalidInput


def read_config(path: Path) -> list[Draft]:
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InvalidInput(f"{path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InvalidInput(f"{path}: not UTF-8 text, which TOML requires.") from None
    except tomllib.TOMLDecodeError as error:
        raise InvalidInput(f"{path}: not valid TOML. {error}.") from None
    refuse_unknown(document, ["evaluator"], str(path))
    tables = document.get("evaluator")
    if not tables or not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise InvalidInput(f"{path}: no evaluators. Start each one with the line [[evaluator]], in double brackets.")
    drafts = []
    for number, table in enumerate(tables, 1):
        place = f"{path}, evaluator {number}"
        drafts.append(Draft(checked(Entry, table, place), place, path.parent))
    return drafts
