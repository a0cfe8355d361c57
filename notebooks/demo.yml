# What `make report` runs. It needs no download.
title: receval demo
runs:
  - name: movielens
    notebook: next_item
    parameters:
      dataset: movielens_demo
      models: [random, popularity, markov, item_knn, svd, sequential_rules, ease, sasrec]
      preset: small
      neural: {blocks: 1, windows: newest, batch_size: 32, learning_rate: 0.01, threads: 1}
  - {name: ciao_simulated, notebook: ciao, parameters: {simulated: true}}
  - {name: delicious_simulated, notebook: delicious, parameters: {simulated: true}}
  - {name: yelp_simulated, notebook: yelp, parameters: {simulated: true}}
  - {name: amazon_electronics_simulated, notebook: amazon_electronics, parameters: {simulated: true}}
  - {name: kuaivideo_simulated, notebook: kuaivideo, parameters: {simulated: true}}
  - {name: amazon_books_simulated, notebook: amazon_books, parameters: {simulated: true}}
