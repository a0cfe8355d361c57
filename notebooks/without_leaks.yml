# Does a network beat tuned counting under a time split? receval run notebooks/without_leaks.yml
# The primary claim on each dataset: SASRec is better than every rival in NDCG@10.
# Add `-p periods 3` to repeat it in two earlier periods, which takes about three times as long.
title: SASRec against tuned cheap baselines, under a time split
parameters:
  metric: ndcg@10
  focus: sasrec
  compact: true
  seeds: [0, 1, 2, 3, 4]
  neural: {threads: 1}
  models: [popularity, recent_popularity, session_knn, sequential_rules, ease, sasrec]
runs:
  - name: beauty
    notebook: next_item
    parameters:
      events: ../data/beauty_timestamps/events.csv
      name: Amazon Beauty with days
      about: >-
        These are the reviews of the Amazon Beauty 5-core (McAuley et al., 2015) with their days, as Dang et al. prepared
        them for AAAI 2023. They filtered the whole log, test period included. The defaults of SASRec and of sequential
        rules were chosen on the same reviews, by validation under leave-one-out.
  - name: yelp
    notebook: next_item
    parameters:
      events: ../data/yelp_2019/events.csv
      name: Yelp 2019
      about: >-
        These are the Yelp Open Dataset's reviews of 2019, as Dang et al. prepared them for AAAI 2023. They filtered
        the whole log, test period included.
  - name: movielens
    notebook: next_item
    parameters:
      dataset: movielens
      events: ../data/movielens_1m
      # One trial of session_knn takes minutes on this data.
      models: [popularity, recent_popularity, sequential_rules, ease, sasrec]
      about: >-
        This is MovieLens 1M (Harper and Konstan, 2015), in RecBole's copy. SASRec's schedule for dense data was
        chosen on the same ratings, by validation under leave-one-out.
