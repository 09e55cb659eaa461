"""The one error that users are meant to see."""


class InputError(Exception):
    """A problem that the user can mend. The message names the file, the place and the remedy."""
