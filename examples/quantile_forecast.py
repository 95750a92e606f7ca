"""A band for the next hour's demand, which should hold the true value 8 times in 10.

The series is generated: a daily cycle, with noise that grows with the level.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fastml import NetRegressor, nn

rng = np.random.default_rng(0)
level = 1 + 0.8 * np.sin(2 * np.pi * np.arange(9000) / 24)
demand = level * rng.gamma(25, 1 / 25, len(level))

windows = sliding_window_view(demand, 25)
past, following = windows[:, :-1], windows[:, -1]
train, test = slice(7000), slice(7000, None)

band = [
    NetRegressor(
        [nn.GRU(16)],
        loss=nn.Quantile(q),
        optimizer=nn.Adam(0.01, schedule=nn.CosineDecay()),
        epochs=8,
        random_state=0,
    )
    .fit(past[train], following[train])
    .predict(past[test])
    for q in (0.1, 0.9)
]
inside, width = (band[0] <= following[test]) & (following[test] <= band[1]), band[1] - band[0]
busy = level[24:][test] > 1
print(f"The band holds {inside.mean():.0%} of the test hours.")
print(f"It is {width[busy].mean():.2f} wide by day, and {width[~busy].mean():.2f} by night.")
