"""How good the answers are: of the agents' defaults, and of networks in bfloat16."""

from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks.scoreboard import Job, Scoreboard, Skipped
from fastml import LanguageModel, NetClassifier, TextEncoder, nn, rl
from fastml.bench import corpora
from fastml.bench.data import fashion_mnist
from fastml.kernels.nn import bfloat16

SEEDS, EPISODES = 5, 100

# name: (agent, environment, steps, the mean return to reach)
GOALS = {
    "sac_pendulum": (rl.SAC, "Pendulum-v1", 15_000, -200),
    "ppo_pendulum": (rl.PPO, "Pendulum-v1", 300_000, -200),
    "ppo_cart_pole": (rl.PPO, "CartPole-v1", 200_000, 475),
    "ppo_acrobot": (rl.PPO, "Acrobot-v1", 200_000, -100),
}


def learning(name: str, board: Scoreboard) -> None:
    try:
        import gymnasium
    except ModuleNotFoundError as error:
        raise Skipped(error) from error
    kind, task, steps, goal = GOALS[name]
    env = gymnasium.make(task)
    agents = (kind(random_state=seed).fit(env, steps) for seed in range(SEEDS))
    means = [rl.evaluate(agent, env, EPISODES, random_state=SEEDS).mean() for agent in agents]
    figure = f"median return after {steps:,} steps ({min(means):.0f} to {max(means):.0f})"
    board.at_least(name, figure, np.median(means), goal, "{:.0f}".format)


def _classify(dtype: str, seed: int) -> float:
    X, y = fashion_mnist("train")
    layers, optimizer = [nn.Dense(256, "relu")] * 2, nn.Adam(schedule=nn.CosineDecay())
    model = NetClassifier(
        layers, optimizer=optimizer, epochs=5, batch_size=128, dtype=dtype, random_state=seed
    )
    return model.fit(X, y).score(*fashion_mnist("test"))


def _model_text(dtype: str, seed: int) -> float:
    text, window = corpora.shakespeare(), 64
    blocks = [nn.TransformerBlock(heads=4, causal=True)] * 2
    model = LanguageModel(
        [nn.PositionEmbedding(window), *blocks, nn.LayerNorm()],
        embedding_size=128,
        vocabulary=set(text),
        optimizer=nn.Adam(2e-3, schedule=nn.CosineDecay(warmup=30)),
        epochs=1,
        batch_size=12,
        dtype=dtype,
        random_state=seed,
    )
    return -model.fit(text[: 600 * 12 * window]).score(text[-20_000:])


def rounding(figure: str, measure: Callable[[str, int], float], board: Scoreboard) -> None:
    _require_rounding()
    try:
        plain, rounded = ([measure(t, seed) for seed in range(3)] for t in ("float32", "bfloat16"))
    except FileNotFoundError as error:
        raise Skipped(error) from error
    label = f"change of the mean {figure} ({np.mean(plain):.4f}), against its range over seeds"
    change = abs(np.mean(rounded) - np.mean(plain))
    board.at_most("bfloat16", label, change, np.ptp(plain), "{:.4f}".format)


def embedding(board: Scoreboard) -> None:
    _require_rounding()
    try:
        texts = corpora.messages()[:500]
        plain, rounded = (
            TextEncoder(dtype=t).fit_transform(texts) for t in ("float32", "bfloat16")
        )
    except OSError as error:
        raise Skipped(error) from error
    least = np.einsum("ij,ij->i", plain, rounded).min()
    board.at_least("bfloat16", "least cosine with float32's vectors", least, 0.999, "{:.5f}".format)


def _require_rounding() -> None:
    if not bfloat16.support():
        raise Skipped("This CPU computes bfloat16 in float32; set FASTML_EMULATE_BFLOAT16=1.")


JOBS: dict[str, Job] = {
    **{f"quality_{name}": partial(learning, name) for name in GOALS},
    "quality_bfloat16_images": partial(rounding, "accuracy", _classify),
    "quality_bfloat16_language": partial(rounding, "loss", _model_text),
    "quality_bfloat16_vectors": embedding,
}
