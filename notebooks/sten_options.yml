# The Figures 3 and 4 of STEN's paper, on Ciao's validation data: receval run notebooks/sten_options.yml --jobs 2
title: The order of STEN's graph, and the number of friends' events
parameters:
  data_dir: ../data/ciao
  stage: validation
  focus: ""
  seeds: [0, 1]
  neural: {threads: 1}
runs:
  - name: order
    notebook: ciao
    parameters: {models: [{model: sten, grid: {order: [1, 2, 3, 4]}}]}
  - name: friend_events
    notebook: ciao
    parameters: {models: [{model: sten, grid: {friend_events: [5, 10, 20, 30]}}]}
