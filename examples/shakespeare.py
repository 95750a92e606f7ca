"""A character model of Shakespeare's plays.

Needs tinyshakespeare/input.txt, from github.com/karpathy/char-rnn, in the folder FASTML_DATA names.
"""

import os
from pathlib import Path

from fastml import LanguageModel, nn

text = Path(os.environ["FASTML_DATA"], "tinyshakespeare/input.txt").read_text(encoding="ascii")
train, held_out = text[:-100_000], text[-100_000:]

model = LanguageModel([nn.LSTM(128)], epochs=2, random_state=0, verbose=1).fit(train)
print(f"perplexity on held-out text: {model.perplexity(held_out):.2f}")
for temperature in (0.5, 1.0):
    print(f"\n--- temperature {temperature}\nROMEO:", end="")
    print(model.sample(250, "\nROMEO:", temperature=temperature, random_state=0))
