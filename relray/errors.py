"""The failures that relray explains to its user."""


class RelrayError(Exception):
    """A failure whose message, one line, names the cause and the remedy."""


class ImageError(RelrayError):
    """One image cannot be fetched or decoded. It becomes a row in `errors`; the run goes on."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(kind, message)
        self.kind = kind
        self.message = message

    def __str__(self) -> str:
        return self.message
