"""The base of every estimator and agent."""

from typing import Any, ClassVar

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from fastml._fitting.atomic import finalise_only_originals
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

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if hasattr(cls, "__del__"):
            finalise_only_originals(cls)

    def _store(self, arguments: dict[str, Any]) -> None:
        """Keep a constructor's arguments as they came, under their own names."""
        self.__dict__.update((name, value) for name, value in arguments.items() if name != "self")

    def _require_fitted(self) -> None:
        """scikit-learn's check alone would take longer than a prediction."""
        if "n_features_in_" not in self.__dict__:
            check_is_fitted(self)
