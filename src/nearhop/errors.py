"""The errors that a user can mend. The command prints each as one line, with no traceback."""


class NearhopError(ValueError):
    """Input or a setting that cannot be used. The message names the cause and the remedy."""


class UnsupportedError(NearhopError):
    """A message function that the kernel generator cannot compile, though XLA can run it."""


class DivergedError(NearhopError):
    """The training loss stopped being finite."""


class PartialBlockError(NearhopError):
    """A block that holds only part of the graph was asked for something that needs all of it."""
