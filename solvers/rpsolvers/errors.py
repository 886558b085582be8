"""What can go wrong in a solve. Every message says what to do about it."""


class SolverError(RuntimeError):
    """A solver is missing, refused the model, or failed on it."""


class MissingSolverError(SolverError):
    """The solver is unknown or not installed."""


class UnsupportedModelError(SolverError):
    """The solver cannot take this class of model, or its coefficients."""


class LicenceError(SolverError):
    """The solver has no licence, or the model exceeds what the licence allows."""


class OptionError(ValueError):
    """An option is misspelt or out of range."""
