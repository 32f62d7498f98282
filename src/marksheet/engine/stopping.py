"""How work unwinds when it is not to go on."""

from marksheet.model.errors import MarksheetError


class WorkStopped(MarksheetError):
    """The work was interrupted, cancelled or taken over by another worker. It is no fault of the rows or the code."""

    def __init__(self, message: str = "The work was stopped.") -> None:
        super().__init__(message)
