"""What `summary()` gives."""


class Text(str):
    """A string that a notebook shows as written, without quotes or escapes."""

    def __repr__(self) -> str:
        return str(self)


def as_printed(self: object) -> str:
    """The result, as it prints."""
    return Text(repr(self))
