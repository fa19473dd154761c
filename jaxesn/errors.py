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


class GuardWarning(UserWarning):
    """A model's limits changed its outputs. The message says where."""


class RangeWarning(UserWarning):
    """Input lies far outside the data that the model was fitted on."""


class BadSampleWarning(UserWarning):
    """Missing-value codes or wild samples were made gaps. The message says where."""


class HistoryWarning(UserWarning):
    """A model was given fewer recent samples than its blend looks at."""
