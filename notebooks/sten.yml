# STEN against its rivals on Ciao: receval run notebooks/sten.yml --jobs 2
# The primary claim: STEN is better than every rival in Recall@10, under the paper's protocol.
# Each tuned model has twelve trials on validation data, and each network has the loss among its options.
# The ablations, the placebo and `convergence` belong to whichever STEN validates better. To learn which that is,
# run this file first with `-p stage validation`, and change `variant_of` and the checks before the test.
title: STEN against its rivals
parameters:
  data_dir: ../data/ciao
  compact: true
  neural: {threads: 1}
runs:
  - name: ciao
    notebook: ciao
    parameters:
      focus: sten
      seeds: [0, 1, 2, 3, 4]
      trials: 12
      periods: 0
      models:
        - popularity
        - markov
        - friends
        - recent_popularity
        - session_knn
        - sequential_rules
        - ease
        - model: sten
          search: &search
            loss: [shared_softmax, bpr]
            width: [40, 100]
            learning_rate: [0.001, 0.005, 0.01]
            dropout: [0.1, 0.3, 0.5, 0.7]
            weight_decay: {low: 0.03, high: 3.0, log: true}
        - model: sten
          name: sten repaired
          null_slot: true
          residual: true
          log_time: true
          search: {<<: *search, process_weight: [0.0, 0.1, 1.0]}
        - {model: tisasrec, search: *search}
        - {model: sasrec, search: *search}
        - {model: thp, search: *search}
        - {model: diffnet, search: *search}
        - {model: bpr, search: *search}
        - {model: sbpr, search: {<<: *search, loss: [bpr]}}
        - {model: sten, name: sten without graph, graph: false, variant_of: sten}
        - {model: sten, name: sten without mutual, mutual: false, variant_of: sten}
        - {model: sten, name: sten without self, self_attention: false, variant_of: sten}
        - {model: sten, name: sten without time, time: false, variant_of: sten}
      placebos: [sten]
      convergence: [sten]
