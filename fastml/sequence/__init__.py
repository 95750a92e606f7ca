"""Estimators that read text or answer with a sequence. Their layers are in `fastml.nn`."""

from fastml.sequence.language import LanguageModel
from fastml.sequence.seq2seq import Seq2Seq
from fastml.sequence.stepwise import SequenceRegressor, SequenceTagger
from fastml.sequence.text_encoder import TextEncoder

__all__ = ["LanguageModel", "Seq2Seq", "SequenceRegressor", "SequenceTagger", "TextEncoder"]
