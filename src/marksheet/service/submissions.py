"""Which of several identical requests does the work, on whichever server, and the answer that the others get."""

import hashlib
import hmac
import secrets
import zlib

from marksheet.store import submissions
from marksheet.store.database import Database

_SALT_BYTES = 16


class Submission:
    """One form with one content.

    `form` is a secret of the sender's, and is never stored. An answer may hold a new key, so it is stored encrypted
    under that secret: only who sends the form again can read it.
    """

    def __init__(self, db: Database, form: bytes, content: bytes) -> None:
        self._db, self._secret = db, hmac.digest(form, content, "sha256")
        self._form, self._key = hashlib.sha256(form).hexdigest(), hashlib.sha256(self._secret).hexdigest()

    def claim(self) -> bool:
        """Whether the work is the caller's, who must then finish or release it."""
        with self._db.append() as tx:
            return submissions.claim(tx, self._form, self._key)

    def find(self) -> tuple[bool, bytes | None]:
        """Whether it is claimed, and its answer once there is one."""
        with self._db.read() as tx:
            claimed, sealed = submissions.find(tx, self._key)
        return claimed, sealed and zlib.decompress(self._masked(sealed[:_SALT_BYTES], sealed[_SALT_BYTES:]))

    def finish(self, answer: bytes) -> None:
        salt = secrets.token_bytes(_SALT_BYTES)
        sealed = salt + self._masked(salt, zlib.compress(answer))

        def write() -> None:
            with self._db.append() as tx:
                submissions.finish(tx, self._key, sealed)

        self._db.patiently(write)

    def release(self) -> None:
        with self._db.append() as tx:
            submissions.release(tx, self._key)

    def _masked(self, salt: bytes, data: bytes) -> bytes:
        """SHAKE-256 as a stream cipher, which is its own inverse."""
        stream = hashlib.shake_256(self._secret + salt).digest(len(data))
        return (int.from_bytes(data) ^ int.from_bytes(stream)).to_bytes(len(data))
