"""The README's chart: the main workloads, each against the fastest of its peers."""

from matplotlib.figure import Figure

from benchmarks.journal import Journal
from benchmarks.publish.standings import lacks_figures, machine, standings
from fastml.bench.catalog import WORKLOADS
from fastml.bench.table import ratio

CHARTED = {
    "perceptron_default": "Perceptron",
    "sgd_default": "SGD classifier",
    "logistic_default": "Logistic regression",
    "l1_logistic": "Sparse L1 logistic regression",
    "ols": "Least squares",
    "ridge": "Ridge",
    "lasso": "Lasso",
    "lasso_path": "Lasso path, 20,000 columns",
    "poisson": "Poisson regression",
    "gaussian_nb": "Gaussian naive Bayes",
    "neighbours": "Nearest neighbours",
    "kmeans_default": "k-means",
    "kmeans_1000": "k-means, 1,000 centres",
    "pca": "PCA",
    "gaussian_mixture_default": "Gaussian mixture",
    "mlp_small": "Train a small MLP",
    "mlp_wide": "Train a medium MLP",
    "mlp_large": "Train a large MLP",
    "lenet": "Train LeNet",
    "vgg": "Train a deep CNN",
    "lstm": "Train an LSTM",
    "gpt": "Train a small GPT",
    "resnet": "Run ResNet-18",
    "resnet_one": "Run ResNet-18 on one image",
    "minilm": "Embed texts with MiniLM",
    "minilm_one": "Embed one text with MiniLM",
    "als": "ALS on ratings",
    "ials_256": "ALS on clicks",
    "top_k": "Top-k recommendations",
    "mdp_random": "Solve a random MDP",
    "mdp_grid": "Solve a grid world",
    "dqn": "DQN",
    "ppo": "PPO",
    "sac": "SAC, layers of 64",
}
# The chart has no key, so it names a library in full, and leaves out its setting.
_LIBRARIES = {
    "Intel": "scikit-learn-intelex",
    "JAX scan": "JAX",
    "JAX step": "JAX",
    "QuantEcon MPI": "QuantEcon",
    "cmfrec CG": "cmfrec",
    "implicit CG": "implicit",
}
_AHEAD, _BEHIND = "tab:blue", "tab:red"


def chart(journal: Journal) -> Figure:
    fastest = {
        name: peers[0]
        for name in CHARTED
        if name in journal.entries and (peers := standings(journal.entries[name]))
    }
    if not fastest:
        raise ValueError(f"{journal.path} has no peer's time for any of: {', '.join(CHARTED)}.")
    speedups = [standing.speedup for standing in fastest.values()]

    figure = Figure(figsize=(10, 1.1 + 0.24 * len(fastest)), layout="constrained")
    figure.suptitle(f"Speed-up over the fastest peer\n{machine(journal)}", size=10)
    axes = figure.subplots()
    for name, (_, peer, speedup, _) in fastest.items():
        title, colour = _title(name), _AHEAD if speedup >= 1 else _BEHIND
        axes.barh(title, speedup - 1, 0.7, left=1, color=colour)
        caveat = " (not every peer ran)" * lacks_figures(name, journal.entries[name])
        label = f"{ratio(speedup)} {_LIBRARIES.get(peer, peer)}{caveat}"
        axes.text(1.04 * max(speedup, 1), title, label, va="center", size=9)
    axes.set_xscale("log")
    ticks = [0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100]
    axes.set_xticks(ticks, [f"{tick:g}x" for tick in ticks])
    axes.tick_params(which="minor", labelbottom=False)
    axes.set_xlim(0.9 * min(1, *speedups), 4 * max(1, *speedups))
    axes.set_ylim(len(fastest) - 0.4, -0.6)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.spines[["top", "right", "left"]].set_visible(False)
    return figure


def _title(name: str) -> str:
    note = WORKLOADS[name].note.removesuffix(" for all")
    return f"{CHARTED[name]} ({note})" if note else CHARTED[name]
