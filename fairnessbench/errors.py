"""The one error that commands show as a message rather than a traceback."""


class InputError(ValueError):
    """Something the user can mend. The message names the cause; commands print it and exit 2."""
