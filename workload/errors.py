"""The failures that gridfold reports to its user, each with its exit status."""


class GridfoldError(Exception):
    """A failure whose message is enough: the command line prints it without a traceback."""

    exit_status = 1


class InputError(GridfoldError, ValueError):
    """The input is malformed, unsupported or past a limit."""

    exit_status = 2


class CheckError(GridfoldError):
    """The hardware or a certificate failed a check."""
