# Figures 3 and 4 of STEN's paper, on Ciao's validation data: receval run notebooks/sten_options.yml --jobs 2
# The model is the focus of sten.yml, with the settings that validation chose there.
title: STEN's options, on validation data
parameters:
  data_dir: ../data/ciao
  stage: validation
  compact: true
  about: This is the large public release of Ciao, which is not the paper's. The study has two seeds, and never opens the test.
  focus: ""
  seeds: [0, 1]
  periods: 0
  neural: {threads: 1, width: 40, epochs: 12, learning_rate: 0.005, dropout: 0.1, weight_decay: 0.0446}
runs:
  - name: order
    notebook: ciao
    parameters:
      title: The order of STEN's graph, on Ciao
      models:
        - <<: &repaired {model: sten, null_slot: true, residual: true, log_time: true}
          grid: {order: [1, 2, 3, 4]}
  - name: friend_events
    notebook: ciao
    parameters:
      title: How many events of each friend STEN reads, on Ciao
      models:
        - <<: *repaired
          grid: {friend_events: [5, 10, 20, 30]}
  - name: width  # not one of the paper's figures: it shows what the study's small width costs
    notebook: ciao
    parameters:
      title: STEN's width, on Ciao
      trials: 8
      models:
        - sequential_rules
        - <<: *repaired
          grid: {width: [40, 100]}
