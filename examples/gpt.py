"""A small GPT on Shakespeare's plays, by the recipe that nanoGPT gives for a CPU.

That recipe reaches a validation loss of 1.88. Needs tinyshakespeare/input.txt, from
github.com/karpathy/char-rnn, in the folder FASTML_DATA names.
"""

import argparse
import os
import time
from pathlib import Path

from fastml import LanguageModel, nn

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=2000)
steps, BATCH, WINDOW = parser.parse_args().steps, 12, 64

text = Path(os.environ["FASTML_DATA"], "tinyshakespeare/input.txt").read_text(encoding="ascii")
train, held_out = text[: len(text) * 9 // 10], text[len(text) * 9 // 10 :]

blocks = [nn.TransformerBlock(heads=4, causal=True)] * 4
schedule = nn.CosineDecay(warmup=steps // 20, final=0.1)
model = LanguageModel(
    [nn.PositionEmbedding(WINDOW), *blocks, nn.LayerNorm()],
    embedding_size=128,
    vocabulary=set(text),
    optimizer=nn.Adam(1e-3, beta_2=0.99, weight_decay=0.1, clip_norm=1, schedule=schedule),
    epochs=1,
    batch_size=BATCH,
    random_state=0,
)
began = time.perf_counter()
model.fit((2 * train)[: steps * BATCH * WINDOW])  # about one and a half passes
print(f"{steps} steps in {time.perf_counter() - began:.0f} s")

# nanoGPT scores separate windows, in which the first characters have little to go by.
held_out = held_out[: steps * WINDOW]
windows = [held_out[start : start + WINDOW] for start in range(0, len(held_out), WINDOW)]
loss = -model.score(windows)
print(f"Validation loss {loss:.3f} in separate windows, {-model.score(held_out):.3f} as one text")
print("\nROMEO:" + model.sample(400, "\nROMEO:", temperature=0.8, top_k=20, random_state=0))
