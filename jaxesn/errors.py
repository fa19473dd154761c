"""The errors and warnings of the package."""


class DataError(ValueError):
    """A series, table or setting that cannot be used."""


class ModelFileError(ValueError):
    """A file that cannot be opened as a model."""


class NumericalError(ValueError):
    """A computation that ended in NaN or infinity. Under a transformation the NaN is returned."""


class PrecisionWarning(UserWarning):
    """Data were rounded to a narrower type."""


class DivergenceWarning(UserWarning):
    """A forecast ran far outside the data that the model was fitted on."""
