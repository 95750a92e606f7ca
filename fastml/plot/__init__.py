"""Pictures of fitted models. Each function draws on `ax`, or on new axes, and returns them."""

from fastml._extras import needs_extra

with needs_extra("plot"):
    from fastml.plot._curves import loss_curves, predictive_band, regret, returns
    from fastml.plot._grids import grid_world
    from fastml.plot._images import feature_maps, filters

__all__ = [
    "feature_maps",
    "filters",
    "grid_world",
    "loss_curves",
    "predictive_band",
    "regret",
    "returns",
]
