"""The errors that a user can put right."""


class SightdError(Exception):
    """Bad input. The message is one line that names the cause; the CLI prints it and exits 1."""


class ModelError(SightdError):
    """A model or gallery is missing, damaged or unsupported."""
