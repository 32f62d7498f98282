"""Why a run's rows failed: the groups in which the failures gather."""
