"""Limits of size and nesting. `docs/limits.md` explains them to users."""

MB = 1 << 20

# Larger blocks cost less to hand out, and make a page of scattered rows slower to read.
BLOCK_BYTES = 6 * MB
BLOCK_ROWS = 16_384
ROW_BYTES = 64 * MB
DOCUMENT_BYTES = 512 * MB
FIELDS = 2_000
NESTING = 200
SPLITS = 1_000
NAME_LENGTH = 200

PREVIEW_ROWS = 100
# Enough for the usual five rows of a pairwise judge with the most repeats.
PREVIEW_CALLS = 250
PREVIEWS_AT_ONCE = 4
# How long a judge's preview waits for its next reply.
PREVIEW_SECONDS = 30.0
SOURCE_BYTES = 4 * MB
CALL_SECONDS = 60.0
JUDGE_SECONDS = 180.0
# A model that thinks may take minutes over one answer.
GENERATION_SECONDS = 600.0
REPEATS = 25
VARIANTS = 64
BUILTIN_SECONDS = 10.0
MEMORY_MB = 4_096
LOG_BYTES = 64 * 1024
EXECUTION_LOG_BYTES = MB
LABEL_LENGTH = 1_000
RATIONALE_LENGTH = 100_000
ERROR_LENGTH = 4_000
METADATA_LENGTH = 100_000
SERIES = 100
REPLY_BYTES = 1_024 * MB

REQUEST_BYTES = 32 * MB
UPLOAD_BYTES = 16_384 * MB
LONGEST_WAIT = 10.0

GROUPS = 500
LISTED = 10_000
OUTPUT_LENGTH = 16 * MB
PAGE_ROWS = 500
