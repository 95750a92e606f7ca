"""How a published text model cuts texts into tokens and pools their vectors."""

from typing import Any, NamedTuple

import numpy as np

from fastml._extras import needs_extra
from fastml._fitting.targets import is_missing
from fastml.nn._sequences import Sequences
from fastml.nn.published.files import Publication

# sentence-transformers' names, in the order in which it joins their results.
_POOLINGS = {
    "cls": "pooling_mode_cls_token",
    "max": "pooling_mode_max_tokens",
    "mean": "pooling_mode_mean_tokens",
    "mean_sqrt_len_tokens": "pooling_mode_mean_sqrt_len_tokens",
    "weightedmean": "pooling_mode_weightedmean_tokens",
    "lasttoken": "pooling_mode_lasttoken",
}


class Recipe(NamedTuple):
    tokenizer: str  # the text of its tokenizer.json
    max_length: int
    lower_case: bool
    poolings: tuple[str, ...]
    normalizes: bool

    @classmethod
    def of(cls, model: Publication) -> "Recipe":
        """Without sentence-transformers' settings, it takes the mean, as that library does."""

        def optional(name: str, kind: type = dict) -> Any:
            return model.settings(name, kind) if model.find(name) else kind()

        try:
            positions = model.settings("config.json").get("max_position_embeddings", 512)
            modules = {m["type"].rpartition(".")[2]: m for m in optional("modules.json", list)}
            if foreign := modules.keys() - {"Transformer", "Pooling", "Normalize"}:
                raise ValueError(f"{model} has a {min(foreign)} module, which fastml cannot load.")
            own = optional("sentence_bert_config.json") if modules else {}
            length = own.get("max_seq_length") or optional("tokenizer_config.json").get(
                "model_max_length", positions
            )
            poolings: Any = ["mean"]
            if "Pooling" in modules:
                pooling = model.settings(f"{modules['Pooling']['path']}/config.json")
                flagged = [name for name, flag in _POOLINGS.items() if pooling.get(flag)]
                poolings = np.atleast_1d(pooling.get("pooling_mode") or flagged).tolist()
            if not poolings or not set(poolings) <= _POOLINGS.keys():
                raise ValueError(f"{model} pools by {poolings}; fastml knows {[*_POOLINGS]}.")
            return cls(
                model.path("tokenizer.json").read_text(encoding="utf-8"),
                int(min(length, positions)),
                bool(own.get("do_lower_case")),
                tuple(poolings),
                "Normalize" in modules,
            )
        except (AttributeError, KeyError, TypeError) as error:
            raise ValueError(f"The settings of {model} are malformed: {error!r}.") from None

    def new_tokenizer(self) -> Any:
        with needs_extra("pretrained"):
            from tokenizers import Tokenizer

        try:
            tokenizer = Tokenizer.from_str(self.tokenizer)
        except Exception as error:  # the library raises no narrower kind
            raise ValueError(f"The model's tokenizer.json cannot be read: {error}") from None
        if self.max_length <= (marks := tokenizer.num_special_tokens_to_add(False)):
            raise ValueError(f"max_length is {self.max_length}, but {marks} tokens mark the ends.")
        tokenizer.no_padding()
        tokenizer.enable_truncation(self.max_length)
        return tokenizer

    def pool(self, vectors: np.ndarray, texts: Sequences) -> np.ndarray:
        """From the vectors of the texts' tokens, end to end, to one for each text."""
        pooled = np.hstack([_pool(kind, vectors, texts) for kind in self.poolings])
        if self.normalizes:
            pooled /= np.maximum(np.linalg.norm(pooled, axis=1, keepdims=True), 1e-12)
        return pooled


def _pool(kind: str, vectors: np.ndarray, texts: Sequences) -> np.ndarray:
    firsts, lengths = texts.firsts, texts.lengths
    match kind:
        case "cls" | "lasttoken":
            return vectors[firsts if kind == "cls" else firsts + lengths - 1]
        case "max":
            return np.stack([own.max(axis=0) for own in texts.split(vectors)])
        case "weightedmean":
            weights = np.arange(1, len(vectors) + 1) - firsts.repeat(lengths)
            vectors, lengths = vectors * weights[:, None], lengths * (lengths + 1) / 2
        case "mean_sqrt_len_tokens":
            lengths = np.sqrt(lengths)
    return np.stack([own.sum(axis=0) for own in texts.split(vectors)]) / lengths[:, None]


def as_texts(X: Any) -> list[str]:
    """From a list, an array, a series, or a table of one column."""
    if isinstance(X, str | bytes | dict | set) or hasattr(X, "nnz") or not hasattr(X, "__iter__"):
        raise ValueError(f"X must be a list of texts, but is {X!r:.42}. For one, pass [text].")
    if len(shape := getattr(X, "shape", (0,))) != 1:
        if shape[1:] != (1,):
            raise ValueError(f"X has the shape {shape}; pass the one column that holds the texts.")
        X = np.asarray(X, object)[:, 0]
    texts = list(X)
    for row, text in enumerate(texts):
        if not isinstance(text, str):
            if is_missing(text):
                raise ValueError(f'The text in row {row} of X is missing; drop it, or make it "".')
            raise TypeError(f"Row {row} of X is {text!r:.40}, but must be a text.")
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise ValueError(f"The text in row {row} of X is not valid Unicode: {error}.") from None
    return texts
