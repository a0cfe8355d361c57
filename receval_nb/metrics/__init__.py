"""Metrics: arrays in, arrays out."""

from receval_nb.metrics.click import auc, gauc, logloss
from receval_nb.metrics.ranking import mrr, ndcg, recall

__all__ = ["auc", "gauc", "logloss", "mrr", "ndcg", "recall"]
