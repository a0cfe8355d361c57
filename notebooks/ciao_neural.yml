# The reconstruction of STEN against its rivals and its ablations on Ciao, at the small preset.
# Every neural model but bpr has the same loss: receval run notebooks/ciao_neural.yml
title: A reconstruction of STEN on Ciao
runs:
  - name: ciao
    notebook: ciao
    parameters:
      data_dir: ../data/ciao
      preset: small
      neural: {threads: 1}
      trials: 12
      robustness: [popularity, markov, item_knn, svd, friends]
      placebos: [markov, friends, sten]
      models:
        - popularity
        - markov
        - {model: item_knn, search: {neighbours: {low: 10, high: 1000, log: true}}}
        - {model: svd, search: {factors: {low: 2, high: 128, log: true}}}
        - friends
        - {model: bpr, seeds: [0, 1, 2]}
        - {model: fpmc, seeds: [0, 1, 2]}
        - {model: gru4rec, seeds: [0, 1, 2]}
        - {model: bert4rec, seeds: [0, 1, 2]}
        - {model: diffnet, seeds: [0, 1, 2]}
        - sasrec
        - tisasrec
        - sten
        - {model: sten, name: sten without graph, graph: false, seeds: [0, 1, 2]}
        - {model: sten, name: sten without mutual, mutual: false, seeds: [0, 1, 2]}
        - {model: sten, name: sten without self, self_attention: false, seeds: [0, 1, 2]}
        - {model: sten, name: sten without time, time: false, seeds: [0, 1, 2]}
