# The reconstruction of STEN against a tuned field: receval run notebooks/sten.yml
# The primary claim on each dataset: it is better than every rival in Recall@10.
# Each model has four trials on validation data, and the neural ones share one loss and five seeds.
title: A reconstruction of STEN against a tuned field
parameters:
  focus: sten
  ids: false
  seeds: [0, 1, 2, 3, 4]
  neural: {threads: 1}
  trials: 4
  search: default
runs:
  - name: ciao
    notebook: ciao
    parameters:
      data_dir: ../data/ciao
      models:
        - popularity
        - markov
        - friends
        - recent_popularity
        - item_knn
        - session_knn
        - sequential_rules
        - ease
        - gru4rec
        - sasrec
        - tisasrec
        - sten
        - {model: sten, name: sten without graph, graph: false, variant_of: sten}
        - {model: sten, name: sten without mutual, mutual: false, variant_of: sten}
        - {model: sten, name: sten without self, self_attention: false, variant_of: sten}
        - {model: sten, name: sten without time, time: false, variant_of: sten}
      placebos: [friends, sten]
      robustness: [recent_popularity, ease, sten]
      protocols:
        the target's time known: {query_time: target}
