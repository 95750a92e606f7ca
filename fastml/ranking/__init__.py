"""Learning to rank, and the quality of ranked lists."""

from fastml.ranking.metrics import ndcg_at_k, precision_at_k, recall_at_k
from fastml.ranking.pairwise import PairwiseRanker

__all__ = ["PairwiseRanker", "ndcg_at_k", "precision_at_k", "recall_at_k"]
