"""A run that a server's resume confined for good is given back to its owner."""

import sqlalchemy as sa
from alembic.migration import MigrationContext
from alembic.operations import Operations
from alembic.script import ScriptDirectory
from scoring import code, finish, publish, score
from servers import ADMIN_KEY

from marksheet.model.runs import RunRequest
from marksheet.store import runs, schema

SOURCE = "def evaluate(text: str): return 1"


def test_only_code_that_is_known_to_be_the_owners_is_freed(service):
    service.bootstrap(ADMIN_KEY)
    served = service.acting_for(ADMIN_KEY, "api")
    publish(service, [{"text": "a"}])
    service.links.attach("data", code(SOURCE, "own"))
    served.links.attach("data", code(SOURCE, "theirs"))
    gone = served.links.attach("data", code(SOURCE, "gone"))
    own, _ = score(service, None)
    theirs = finish(served, served.runs.start(RunRequest("data")))
    service.links.detach([gone.id])
    with service._context.db.write() as tx:
        tx.execute(sa.text("UPDATE executions SET confined = TRUE"))
        tx.execute(sa.text("ALTER TABLE runs DROP COLUMN confined"))
        with Operations.context(MigrationContext.configure(tx)):
            ScriptDirectory(str(schema.MIGRATIONS)).get_revision("0012").module.upgrade()
        # It stays confined until its owner resumes it.
        assert all(each.grants is not None for each in runs.frozen(tx, own.id).values())
    assert (service.runs.trusted(own.id), service.runs.trusted(theirs.id)) == (["own"], [])
