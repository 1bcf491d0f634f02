"""The faults that users can mend. Any other exception is a bug in streamnb."""


class StreamnbError(Exception):
    """The base of these faults. Its message names the cause and the remedy, and is all that a command prints."""


class SettingsError(StreamnbError, ValueError):
    """A setting is unknown, malformed or at odds with another."""


class SnapshotError(StreamnbError):
    """A snapshot is damaged, foreign or made under other settings."""


class Damaged(SnapshotError):
    """A snapshot is not whole, so another may be tried."""


class BadSample(StreamnbError, ValueError):
    """A sample given to the library cannot be learned."""


class Unavailable(StreamnbError):
    """A service is out of reach for now, so the same call may succeed later."""
