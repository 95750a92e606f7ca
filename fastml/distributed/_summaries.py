"""The scaler, naive Bayes and PCA: one round, in which each block gives a summary that merges."""

from typing import Any

import numpy as np
from sklearn.base import clone

from fastml.distributed._blocks import Block, Blocks
from fastml.features import StandardScaler
from fastml.generative._tallies import NaiveBayes
from fastml.kernels.summaries.moments import Moments, column_moments
from fastml.linear._regression import check_factorisable
from fastml.unsupervised import PCA
from fastml.unsupervised._scatter import Scatter


def fit_scaler(scaler: StandardScaler, blocks: Blocks) -> None:
    scaler._adopt(blocks.merged(_moments), blocks.weighted)


def fit_naive_bayes(model: NaiveBayes, blocks: Blocks) -> None:
    counter = clone(model)
    model.classes_ = counter.classes_ = blocks.census.classes
    model._keep(blocks.merged(_tally, counter, among=blocks.with_weight))


def fit_pca(pca: PCA, blocks: Blocks) -> None:
    pca._require_room(*blocks.shape)
    check_factorisable(blocks.columns, "PCA on a cluster", "PCA.fit on a sample of the rows")
    pca._fit_scatter(blocks.merged(_scatter, clone(pca)), blocks.dtype)


def _moments(block: Block) -> Moments:
    return column_moments(block.X, block.weights, round_up=True)


def _tally(block: Block, model: NaiveBayes) -> Any:
    return model._summarise(block.X, block.y, block.weights)


def _scatter(block: Block, pca: PCA) -> Scatter:
    if pca.svd_solver == "full":
        return Scatter.of(block.X, np.float64, None)
    return pca._scatter(block.X)
