"""The one error that the stack raises."""


class StackError(Exception):
    """A server could not be installed, started or stopped. The message says why."""
