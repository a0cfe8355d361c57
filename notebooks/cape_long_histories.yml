# CAPE on long histories: receval run notebooks/cape_long_histories.yml --jobs 2
# The primary claim: CAPE is better than the plain learned position ("naive") in NDCG@200.
# All cells share their settings and their five seeds. The study takes about two hours of one core.
title: CAPE's position encodings on long histories
runs:
  - name: movielens
    notebook: next_item
    parameters:
      dataset: movielens
      events: ../data/movielens_1m
      holdout: last
      trials: 0
      filtering: once
      context: 100
      cutoffs: [5, 10, 50, 200]
      metric: ndcg@200
      focus: cape
      baseline: naive
      compact: true
      seeds: [0, 1, 2, 3, 4]
      neural: {threads: 1}
      models:
        - popularity
        - markov
        - session_knn
        - sequential_rules
        - content_rules
        - ease
        - model: cosine_sasrec
          length: 100
          shared_by: 128
          dropout: 0.1
          weight_decay: 0.1
          epochs: 6
          steps: 472
          grid:
            blocks: [2]
            encoding: [none, naive, rope, cope, cape]
      convergence: [blocks=2 + naive, blocks=2 + cape]
      about: >-
        This is the protocol, model and loss of CAPE's study of Amazon Books (Yuan et al., 2025), which follows
        HLLM, run on MovieLens 1M (Harper and Konstan, 2015) with 100 events of history where that study has 50.
        We use two heads where HLLM has four, and 256 negatives that 128 targets share. No encoding was tuned. The
        dropout and the steps in an epoch are those that suit our SASRec on this data's validation events, and the
        six epochs were set by the time that we had. The paper's larger gains are at 8 to 16 blocks, which this study
        does not reach. The scores are not comparable with the paper's.
