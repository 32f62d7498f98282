import subprocess
import sys

import pytest
import sqlalchemy as sa
from msgspec.structs import replace
from scoring import builtin, publish, score

from marksheet.evaluators.builtin import registry
from marksheet.model.errors import InvalidInput
from marksheet.service import Service
from marksheet.store import tables
from marksheet.store.builtins import sync_builtin_evaluators


def ids(service):
    return {each.name: each.id for each in service.evaluators.builtins()}


def without(key):
    return {each: definition for each, definition in registry().items() if each != key}


def test_a_changed_builtin_keeps_its_id_and_its_name_as_declared(service):
    before = ids(service)
    renamed = replace(registry()["regex"], name="pattern_match", description="New.")
    sync_builtin_evaluators(service._context.db, {**registry(), "regex": renamed})
    assert ids(service) == {"pattern_match" if name == "regex" else name: id_ for name, id_ in before.items()}


def test_nothing_is_written_when_nothing_changed(service):
    db, statements = service._context.db, []
    sa.event.listen(db._engine, "before_cursor_execute", lambda *call: statements.append(call[2]))
    sync_builtin_evaluators(db, registry())
    assert statements and not [s for s in statements if any(w in s for w in ("IMMEDIATE", "lock", "INSERT", "UPDATE "))]


def test_a_stale_builtin_is_removed_and_its_id_is_not_reused(service):
    before = ids(service)
    last = max(before, key=before.get)
    sync_builtin_evaluators(service._context.db, without(last))
    assert last not in ids(service)
    sync_builtin_evaluators(service._context.db, registry())
    assert ids(service)[last] > before[last]


def test_a_linked_builtin_retires_returns_and_goes_once_unlinked(service):
    db = service._context.db
    publish(service, [{"actual": "a", "expected": "a"}])
    link = service.links.attach("data", builtin("exact_match"))
    sync_builtin_evaluators(db, without("exact_match"))
    assert service.links.get(link.id).evaluator.retired
    with pytest.raises(InvalidInput, match="no longer installed"):
        score(service, None)
    sync_builtin_evaluators(db, registry())
    assert score(service, None)[1][0]["score"] == 1
    sync_builtin_evaluators(db, without("exact_match"))
    service.links.detach([link.id])
    with db.read() as tx:
        assert "exact_match" not in tx.scalars(sa.select(tables.evaluators.c.name)).all()


def test_processes_that_start_at_once_agree(url):
    program = "import sys; from marksheet.service import Service; input(); Service.open(sys.argv[1]).close()"
    starters = [subprocess.Popen([sys.executable, "-c", program, url], stdin=subprocess.PIPE) for _ in range(4)]
    for starter in starters:
        starter.stdin.write(b"\n")
        starter.stdin.close()
    assert [starter.wait() for starter in starters] == [0] * 4
    with Service.open(url) as service:
        assert sorted(each.name for each in service.evaluators.builtins()) == sorted(registry())
