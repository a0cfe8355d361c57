# STEN against its rivals on Ciao: receval run notebooks/sten.yml --jobs 2
# The primary claim: the focus is better than every rival in Recall@10, under the paper's protocol.
# The focus is the STEN that validated better. sten_periods.yml repeats its comparison without later events.
# Each tuned model has eight trials on validation data, and each network but SBPR has the loss among its options.
# All networks have twelve epochs and the smallest width of the paper's grid, so the study takes under three hours of one core.
title: STEN against its rivals
parameters:
  data_dir: ../data/ciao
  compact: true
  about: >-
    This is the large public release of Ciao, which is not the paper's. The networks are as narrow as the paper's grid allows,
    and train briefly; a wider STEN validates better. Repaired STEN can ignore all friends, adds the user's own items, and
    takes the logarithm of delays.
  focus: Repaired STEN
  seeds: [0, 1, 2, 3, 4]
  trials: 8
  neural: {threads: 1, width: 40, epochs: 12}
runs:
  - name: ciao
    notebook: ciao
    parameters:
      periods: 0
      models:
        - popularity
        - markov
        - friends
        - recent_popularity
        - session_knn
        - sequential_rules
        - ease
        - model: tisasrec
          search: &search
            loss: [shared_softmax, bpr]
            learning_rate: [0.001, 0.005, 0.01]
            dropout: [0.1, 0.3, 0.5, 0.7]
            weight_decay: {low: 0.03, high: 3.0, log: true}
        - {model: sasrec, search: *search}
        - {model: thp, search: *search}
        - {model: diffnet, search: *search}
        - {model: fpmc, search: *search}
        - {model: bpr, search: *search}
        - {model: sbpr, search: {<<: *search, loss: [bpr]}}
        - {model: sten, search: *search}
        - <<: &repaired {model: sten, null_slot: true, residual: true, log_time: true}
          name: Repaired STEN
          search: {<<: *search, process_weight: [0.0, 0.1, 1.0]}
        - {<<: *repaired, name: Without the graph, graph: false, variant_of: "Repaired STEN"}
        - {<<: *repaired, name: Without the mutual network, mutual: false, variant_of: "Repaired STEN"}
        - {<<: *repaired, name: Without the self network, self_attention: false, variant_of: "Repaired STEN"}
        - {<<: *repaired, name: Without time, time: false, variant_of: "Repaired STEN"}
      placebos: ["Repaired STEN"]
      convergence: ["Repaired STEN", tisasrec]
