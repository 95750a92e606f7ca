"""Transformers that prepare a table for a model."""

from fastml.features.polynomial import PolynomialFeatures
from fastml.features.scaler import StandardScaler
from fastml.features.thermometer import ThermometerEncoder

__all__ = ["PolynomialFeatures", "StandardScaler", "ThermometerEncoder"]
