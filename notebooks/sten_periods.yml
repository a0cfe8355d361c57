# STEN without later events: receval run notebooks/sten_periods.yml --jobs 2
# It has the focus of sten.yml, with the same search, and the two rivals that validated best there.
# The primary claim: the focus is better than both in Recall@10. The study takes about an hour of one core after sten.yml.
title: STEN against its two best rivals, in three periods
runs:
  - name: ciao
    notebook: ciao
    parameters:
      title: STEN on Ciao, with a check in three periods
      about: >-
        This is the large public release of Ciao, which is not the paper's. The networks are as narrow as the paper's grid allows,
        and train briefly; a wider STEN validates better. Repaired STEN can ignore all friends, adds the user's own items, and
        takes the logarithm of delays. The headline and the figure follow the paper's protocol; the question on leaks gives the periods.
      data_dir: ../data/ciao
      compact: true
      focus: Repaired STEN
      seeds: [0, 1, 2, 3, 4]
      trials: 8
      periods: 3
      convergence: ["Repaired STEN"]
      neural: {threads: 1, width: 40, epochs: 12}
      models:
        - sequential_rules
        - ease
        - model: sten
          name: Repaired STEN
          null_slot: true
          residual: true
          log_time: true
          search:
            loss: [shared_softmax, bpr]
            learning_rate: [0.001, 0.005, 0.01]
            dropout: [0.1, 0.3, 0.5, 0.7]
            weight_decay: {low: 0.03, high: 3.0, log: true}
            process_weight: [0.0, 0.1, 1.0]
