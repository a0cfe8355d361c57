# Does a network beat counting, once nothing leaks? receval run notebooks/without_leaks.yml
# The primary claim on each dataset: SASRec is better than every rival in NDCG@10. It is tested under leave-one-out,
# and again in each of three periods with refit. Tied times are shuffled, and all models have their defaults.
title: SASRec against counting, with and without later events in training
parameters:
  holdout: last
  trials: 0
  metric: ndcg@10
  focus: sasrec
  compact: true
  seeds: [0, 1, 2]
  periods: 3
  neural: {threads: 1}
  models: [popularity, markov, recent_popularity, session_knn, sequential_rules, ease, sasrec]
runs:
  - name: beauty
    notebook: next_item
    parameters:
      events: ../data/beauty_timestamps/events.csv
      name: Amazon Beauty with days
      about: >-
        These are the reviews of the Amazon Beauty 5-core (McAuley et al., 2015) with their days, as Dang et al. prepared
        them for AAAI 2023. The defaults of SASRec and of sequential rules were chosen on the validation data of the
        same reviews, under leave-one-out.
  - name: yelp
    notebook: next_item
    parameters:
      events: ../data/yelp_2019/events.csv
      name: Yelp 2019
      about: These are the Yelp Open Dataset's reviews of 2019, as Dang et al. prepared them for AAAI 2023.
