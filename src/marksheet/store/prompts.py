"""The prompts of LLM evaluators, and their versions."""

from collections.abc import Sequence

import sqlalchemy as sa

from marksheet.model.errors import NotFound
from marksheet.model.evaluators import Judge, PromptVersion
from marksheet.store.database import Tx, add
from marksheet.store.tables import evaluator_versions, prompt_versions, prompts


def versions(tx: Tx, version_ids: Sequence[int]) -> list[PromptVersion]:
    query = sa.select(*prompt_versions.c[PromptVersion.__struct_fields__]).where(prompt_versions.c.id.in_(version_ids))
    return [PromptVersion(*row) for row in tx.execute(query)]


def in_use(tx: Tx, evaluator_id: int) -> int | None:
    """The prompt version of an evaluator's latest version."""
    query = sa.select(evaluator_versions.c.prompt_version_id).where(evaluator_versions.c.evaluator_id == evaluator_id)
    found: int | None = tx.scalar(query.order_by(evaluator_versions.c.id.desc()).limit(1))
    return found


def save(tx: Tx, name: str, judge: Judge, based_on: int | None, user_id: int | None) -> int:
    """The version that holds this judge: the one it is based on, or that prompt's next, or a new prompt's first."""
    if based_on is None:
        prompt_id = add(tx, prompts, name=name)
    elif not (found := versions(tx, [based_on])):
        raise NotFound(f"There is no prompt version {based_on}.")
    elif found[0].definition == judge:
        return based_on
    else:
        prompt_id = found[0].prompt_id
    return add(tx, prompt_versions, prompt_id=prompt_id, definition=judge, user_id=user_id)
