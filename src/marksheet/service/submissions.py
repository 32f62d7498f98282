"""Which of several identical requests does the work, on whichever server, and the answer that the others get."""

import hashlib
import hmac
import secrets
import zlib

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from marksheet.store import submissions
from marksheet.store.database import Database

_NONCE_BYTES = 12


class Submission:
    """One form with one content.

    `form` is a secret of the sender's, and is never stored. An answer may hold a new key, so it is stored encrypted
    under that secret: only who sends the form again can read it.
    """

    def __init__(self, db: Database, form: bytes, content: bytes) -> None:
        secret = hmac.digest(form, content, "sha256")
        self._db, self._cipher = db, AESGCM(secret)
        self._form, self._key = hashlib.sha256(form).hexdigest(), hashlib.sha256(secret).hexdigest()

    def claim(self) -> bool:
        """Whether the work is the caller's, who must then finish or release it."""
        with self._db.append() as tx:
            return submissions.claim(tx, self._form, self._key)

    def find(self) -> tuple[bool, bytes | None]:
        """Whether it is claimed, and its answer once there is one."""
        with self._db.read() as tx:
            claimed, sealed = submissions.find(tx, self._key)
        if not sealed:
            return claimed, None
        return claimed, zlib.decompress(self._cipher.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], None))

    def finish(self, answer: bytes) -> None:
        nonce = secrets.token_bytes(_NONCE_BYTES)
        sealed = nonce + self._cipher.encrypt(nonce, zlib.compress(answer), None)

        def write() -> None:
            with self._db.append() as tx:
                submissions.finish(tx, self._key, sealed)

        self._db.patiently(write)

    def release(self) -> None:
        with self._db.append() as tx:
            submissions.release(tx, self._key)
