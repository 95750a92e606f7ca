"""Trains a controller that swings a pendulum up, plots its progress, saves it and serves it.

It learns in the compiled pendulum, and is then run by ONNX Runtime in Gymnasium's.
"""

import gymnasium
import onnxruntime

import fastml
from fastml import plot, rl

simulator = rl.pendulum()


def good_enough(agent):
    score = rl.evaluate(agent, simulator, episodes=50, random_state=0).mean()
    print(f"{agent.n_steps_:6} steps: {score:6.0f}")
    return score > -170


agent = rl.SAC((64, 64), random_state=0)
agent.fit(simulator, steps=20_000, callback=good_enough, callback_every=2000)
plot.returns(agent, window=5).figure.savefig("controller.png")

fastml.save(agent, "controller.fastml")
agent = fastml.load("controller.fastml").partial_fit(simulator, steps=2000)
fastml.to_onnx(agent, "controller.onnx")

session = onnxruntime.InferenceSession("controller.onnx")


def serve(observation):
    (actions,) = session.run(["action"], {"X": observation[None]})
    return actions[0]


served = rl.evaluate(serve, gymnasium.make("Pendulum-v1"), episodes=50, random_state=0).mean()
print(f"In Gymnasium, the exported controller earns {served:.0f} an episode.")
