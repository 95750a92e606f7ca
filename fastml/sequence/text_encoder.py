"""Texts as vectors, by a published encoder."""

from itertools import chain, pairwise
from numbers import Integral
from os import PathLike, fspath
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import DTypeLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval
from sklearn.utils.validation import check_is_fitted

from fastml._fitting.atomic import atomic_fit, atomic_reads
from fastml._fitting.estimator import Estimator
from fastml._storage import needed, private, record
from fastml.nn import published
from fastml.nn._data import precision
from fastml.nn._sequences import Sequences
from fastml.nn.published.files import Publication
from fastml.sequence._sentences import Recipe, as_texts

_TOKENS_AT_ONCE = 1 << 16  # whose vectors wait to be pooled
_MANY_TEXTS = 256  # which repay the tokenizer's own threads


@atomic_reads
class TextEncoder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """Turns each text into a vector, as the sentence-transformers library does.

    `fit` loads the model and learns nothing. The model's own settings say where texts are cut
    off, how their tokens' vectors are pooled, and whether the result has length 1.

    Parameters
    ----------
    model : str or path
        A BERT encoder: a name on the Hugging Face Hub, or a folder.
    max_length : int or None, default=None
        Cut texts off at so many tokens, in place of the model's own setting.
    prefix : str, default=""
        Put before every text, for a model that expects it, as E5 does "query: ".
    dtype : {"float32", "float64", "bfloat16"}, default="float32"
    n_jobs : int or None, default=None
        The most threads to use; None for all cores. It never changes a result.

    Attributes
    ----------
    network_ : nn.Network
        From tokens to a vector for each.
    """

    _parameter_constraints: ClassVar[dict] = {
        "model": [str, PathLike],
        "max_length": [Interval(Integral, 1, None, closed="left"), None],
        "prefix": [str],
        "dtype": "no_validation",
        "n_jobs": [Integral, None],
    }
    _stores = (
        *needed("network_"),
        private("recipe", "_recipe", record(Recipe, *needed(" ".join(Recipe._fields)))),
    )
    _not_stored = ("_tokenizer",)

    def __init__(
        self,
        model: str | PathLike = "sentence-transformers/all-MiniLM-L6-v2",
        *,
        max_length: int | None = None,
        prefix: str = "",
        dtype: DTypeLike = "float32",
        n_jobs: int | None = None,
    ) -> None:
        self.model, self.max_length, self.prefix = model, max_length, prefix
        self.dtype, self.n_jobs = dtype, n_jobs

    @atomic_fit
    def fit(self, X: Any = None, y: Any = None) -> Self:
        """Load the model. X may be left out."""
        network = published.load(self.model, precision(self.dtype))
        if not network._graph.vocabulary:
            raise ValueError(f"{self.model!r} is a model of images, and not of text.")
        self.network_, self._recipe = network, self._read_recipe()
        self._tokenizer = self._recipe.new_tokenizer()
        return self

    def transform(self, X: Any) -> np.ndarray:
        """A row for each text of a list, a series or a table of one column."""
        check_is_fitted(self)
        network, tokens = self.network_, self._ids(X, self._recipe, self._tokenizer)
        out = np.empty((len(tokens), self._n_features_out), network._real)
        lengths = np.fromiter(map(len, tokens), np.int64)
        cuts = np.flatnonzero(np.diff(np.cumsum(lengths) // _TOKENS_AT_ONCE)) + 1
        for start, stop in pairwise([0, *cuts, len(tokens)] if tokens else ()):
            values = np.fromiter(chain(*tokens[start:stop]), network._real)
            texts = network._admit(Sequences.of(values, lengths[start:stop]))
            out[start:stop] = self._recipe.pool(network._predictor(texts, self.n_jobs), texts)
        return out

    def tokenize(self, X: Any) -> list[np.ndarray]:
        """Each text's tokens, as `nn.Pretrained(model)` reads them. This needs no fit.

        After one, it uses the `model` and the `max_length` of that fit.
        """
        if hasattr(self, "network_"):
            return [*map(np.array, self._ids(X, self._recipe, self._tokenizer))]
        self._validate_params()
        recipe = self._read_recipe()
        return [*map(np.array, self._ids(X, recipe, recipe.new_tokenizer()))]

    def _read_recipe(self) -> Recipe:
        model = Publication(self.model)
        recipe = Recipe.of(model)
        if self.max_length is None:
            return recipe
        if self.max_length > (most := model.settings("config.json")["max_position_embeddings"]):
            raise ValueError(f"max_length is {self.max_length}, but {model} takes {most} tokens.")
        return recipe._replace(max_length=int(self.max_length))

    def _ids(self, X: Any, recipe: Recipe, tokenizer: Any) -> list[list[int]]:
        texts = [(self.prefix + text).strip() for text in as_texts(X)]
        texts = [text.lower() for text in texts] if recipe.lower_case else texts
        parallel = len(texts) >= _MANY_TEXTS and self.n_jobs is None
        encoded = tokenizer.encode_batch_fast(texts) if parallel else map(tokenizer.encode, texts)
        tokens = [encoding.ids for encoding in encoded]
        if not all(tokens):
            raise ValueError(f"The text in row {tokens.index([])} of X has no tokens; drop it.")
        return tokens

    @property
    def _n_features_out(self) -> int:
        return self.network_.output_shape[-1] * len(self._recipe.poolings)

    def _attributes_to_store(self) -> dict[str, Any]:
        return super()._attributes_to_store() | {"model": fspath(self.model)}

    def _take_attributes(self, attributes: dict[str, Any]) -> None:
        super()._take_attributes(attributes)
        if "_recipe" in attributes:
            self._tokenizer = self._recipe.new_tokenizer()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.one_d_array = True, True
        tags.input_tags.two_d_array = False
        return tags
