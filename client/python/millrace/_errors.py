"""The package's exceptions. Their messages are the library's, or the worker's."""


class Error(Exception):
    """The base of every exception here."""


class InvalidArgumentError(Error, ValueError):
    """A wrong option, feature or transform, or the state of another job."""


class DataError(Error):
    """A file is missing, refused, damaged or changed, or a record does not fit its features."""


class TierTimeoutError(Error, TimeoutError):
    """Nobody answered for `timeout` seconds. Iterating again goes on waiting."""


class TierShutDownError(Error):
    """The tier was told to stop, or a private one died."""


class UntrustedError(Error):
    """The token or the TLS settings do not fit the tier's."""


class ForkError(Error, RuntimeError):
    """This process was forked while a thread of its parent's was waiting for a tier."""


class TrainingError(Error):
    """mpirun or the trainer could not be started, or failed."""

    returncode: int | None = None  # mpirun's, if it ran


class SkippedDataWarning(UserWarning):
    """`skip_corrupt` left out a record, or the rest of a file."""


for _class in (Error, *Error.__subclasses__(), SkippedDataWarning):
    _class.__module__ = "millrace"
