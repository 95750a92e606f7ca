"""Estimators whose answer is a sequence. The recurrent layers are in `fastml.nn`."""

from fastml.sequence.language import LanguageModel
from fastml.sequence.seq2seq import Seq2Seq
from fastml.sequence.stepwise import SequenceRegressor, SequenceTagger

__all__ = ["LanguageModel", "Seq2Seq", "SequenceRegressor", "SequenceTagger"]
