"""The base of every estimator and agent."""

from typing import ClassVar

from sklearn.base import BaseEstimator

from fastml._storage import Stored, optional, private


class Estimator(Stored, BaseEstimator):
    _stores = (
        *optional("n_features_in_:d feature_names_in_:d"),
        private("column labels", "_column_labels", axes="d", needed=False),
        # What scikit-learn's `set_output` and `set_fit_request` record.
        private("output configuration", "_sklearn_output_config", needed=False),
        private("metadata requests", "_metadata_request", needed=False),
    )
    _signs_of_fit: ClassVar[tuple[str, ...]] = ("n_features_in_",)
