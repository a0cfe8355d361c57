"""Ranking and click metrics, as plain functions of arrays."""

from receval_nb.metrics.click_metrics import auc, gauc, logloss
from receval_nb.metrics.ranking_metrics import average_precision, hit, mrr, ndcg, precision, recall

__all__ = ["auc", "average_precision", "gauc", "hit", "logloss", "mrr", "ndcg", "precision", "recall"]
