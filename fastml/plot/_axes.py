"""What the pictures share."""

from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted


def axes_or_new(ax: Axes | None) -> Axes:
    return plt.subplots(layout="constrained")[1] if ax is None else ax


def fitted(model: Any, attribute: str) -> Any:
    """That attribute of a fitted model, or of a pipeline's last step."""
    model = model[-1] if isinstance(model, Pipeline) else model
    if not hasattr(model, attribute):
        if hasattr(model, "fit"):
            check_is_fitted(model)
        raise ValueError(f"This picture needs {attribute}, which {type(model).__name__} lacks.")
    return getattr(model, attribute)


def add_legend(ax: Axes) -> None:
    """Labels are shown as they are, with no mathematics between dollar signs."""
    if ax.get_legend_handles_labels()[0]:
        for text in ax.legend().get_texts():
            text.set_parse_math(False)
