"""The errors that users are meant to see."""


class InputError(Exception):
    """A problem that the user can fix. The message names the file, the place and the remedy."""


class FitError(InputError):
    """A model failed with its settings. That ends a run, but only one trial of a study."""
