"""Failures that are reported as one message, without a traceback."""


class DistRteError(Exception):
    """An expected failure. The command line prints its message, and exits with `exit_status`."""

    exit_status = 1


class InputError(DistRteError):
    """Bad data or settings: running the same command again cannot help."""

    exit_status = 2


class StorageError(DistRteError):
    """Storage refused a request, as a full disk does."""


class TransientError(DistRteError):
    """A failure such as a lost worker or a storage timeout, after which the job retries from a checkpoint."""


class DamagedError(DistRteError):
    """A stored file is missing, or differs from what was written."""


class DivergedError(DistRteError):
    """A loss, a parameter or a score is no longer a finite number."""


class SupersededError(DistRteError):
    """A newer job has taken over the run."""


class StoppedError(DistRteError):
    """The job was asked to stop before it had finished."""

    exit_status = 130
