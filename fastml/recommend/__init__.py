"""Recommenders: from a table of ratings to predictions and top-k lists."""

from fastml.recommend.content import ContentRecommender
from fastml.recommend.factorization import MatrixFactorization
from fastml.recommend.scoring import RankingScorer
from fastml.recommend.splitting import LeaveLastOut

__all__ = ["ContentRecommender", "LeaveLastOut", "MatrixFactorization", "RankingScorer"]
