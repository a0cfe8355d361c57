# How far is SASRec ahead of the best baseline that fits in seconds? receval run notebooks/three_datasets.yml
# The primary claim on each dataset: SASRec is better than every rival in NDCG@10, or on Ciao in Recall@10.
# All models have their defaults.
title: SASRec against counting baselines
parameters:
  metric: ndcg@10
  focus: sasrec
  ids: false
  seeds: [0, 1, 2]
  neural: {threads: 1}
  models: [popularity, markov, item_knn, session_knn, sequential_rules, ease, sasrec]
runs:
  - name: ciao
    notebook: ciao
    parameters: {data_dir: ../data/ciao, metric: recall@10}
  - name: yelp
    notebook: next_item
    parameters:
      events: ../data/yelp_2019/events.csv
      name: Yelp 2019
      about: >-
        These are the Yelp Open Dataset's reviews of 2019, as Dang et al. prepared them for AAAI 2023. No default was
        chosen on this data.
