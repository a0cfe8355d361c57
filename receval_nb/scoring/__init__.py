"""From a model's scores to outcomes.

Three ways give the same exact ranks: from blocks of scores, from vectors, and from shared and sparse parts. Each
returns, per target, the candidates above and tied with it; and per query, its candidate count and top items.
"""
