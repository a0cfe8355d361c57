# Does a network beat tuned counting under the default protocol? receval run notebooks/default_protocol.yml --only beauty --jobs 2
# The primary claim on each dataset: SASRec is better than every rival in NDCG@10.
# Each tuned model has eight trials on validation data, besides its defaults. Beauty and Yelp each take about an hour of one core, and MovieLens over two.
title: SASRec against GRU4Rec and cheap baselines, under the default protocol
parameters:
  metric: ndcg@10
  focus: sasrec
  compact: true
  seeds: [0, 1, 2, 3, 4]
  trials: 8
  search: default
  neural: {threads: 1, width: 64}
  models: [popularity, recent_popularity, session_knn, sequential_rules, ease, gru4rec, sasrec]
  convergence: [sasrec, gru4rec]
runs:
  - name: beauty
    notebook: next_item
    parameters:
      events: ../data/beauty_timestamps/events.csv
      name: Amazon Beauty with days
      about: >-
        These are the reviews of the Amazon Beauty 5-core (McAuley et al., 2015) with their days, as Dang et al. prepared
        them for AAAI 2023. They filtered the whole log, test period included. The defaults of SASRec and of sequential
        rules were chosen on the same reviews, by validation under leave-one-out. Our earlier study had already scored this period.
  - name: yelp
    notebook: next_item
    parameters:
      events: ../data/yelp_2019/events.csv
      name: Yelp 2019
      about: >-
        These are the Yelp Open Dataset's reviews of 2019, as Dang et al. prepared them for AAAI 2023. They filtered
        the whole log, test period included. Our earlier study had already scored this period.
  - name: movielens
    notebook: next_item
    parameters:
      dataset: movielens
      events: ../data/movielens_1m
      # One trial of session_knn takes minutes on this data.
      models: [popularity, recent_popularity, sequential_rules, ease, gru4rec, sasrec]
      about: >-
        This is MovieLens 1M (Harper and Konstan, 2015), in RecBole's copy. The networks' schedule for dense data was
        chosen with SASRec on the same ratings, by validation under leave-one-out. Our earlier study had already scored this period.
