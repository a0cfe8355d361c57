# Both papers' six datasets at the paper preset. Get the data first, with `receval fetch`, and RecBole with `make recbole`.
# It needs a GPU and many days: docs/performance.md gives the cost.
# The primary claims: STEN is better than every rival; CAPE is better than the learned position, averaged over a grid's rows.
title: The evaluations of STEN and CAPE
parameters:
  preset: paper
  periods: 0
runs:
  # STEN. Each model has the loss of its own source; to hold the loss equal, add `loss: cross_entropy` under neural.
  - notebook: delicious
    parameters:
      data_dir: ../data/delicious
      neural: {length: 300}
      models: &sten
        - popularity
        - markov
        - own_history
        - friends
        - recent_popularity
        - item_knn
        - session_knn
        - sequential_rules
        - {model: ease, optional: true}
        - bpr
        - fpmc
        - gru4rec
        - sasrec
        - bert4rec
        - tisasrec
        - thp
        - sbpr
        - diffnet
        - {recbole: SRGNN, name: SR-GNN}
        - sten
        - {model: sten, name: sten without graph, graph: false, variant_of: sten}
        - {model: sten, name: sten without mutual, mutual: false, variant_of: sten}
        - {model: sten, name: sten without self, self_attention: false, variant_of: sten}
        - {model: sten, name: sten without time, time: false, variant_of: sten}
  - notebook: yelp
    parameters: {data_dir: ../data/yelp, neural: {length: 30}, models: *sten}
  - notebook: ciao
    parameters: {data_dir: ../data/ciao, neural: {length: 50}, models: *sten}

  # CAPE. The settings are those of the BARS benchmark, since the paper's chosen ones are not published.
  - notebook: amazon_electronics
    parameters:
      data_dir: ../data/amazon_electronics
      metric: gauc
      baseline: naive
      models:
        - popularity
        - logistic
        - grid:
            model: [din, dien, bst, dmin, sasrec]
            encoding: &encodings [none, naive, rope, cope, cape]
  - notebook: kuaivideo
    parameters:
      data_dir: ../data/kuaivideo
      metric: gauc
      baseline: naive
      neural: {learning_rate: 0.001, batch_size: 4096, pieces: 8, l2: 0.0001, batch_norm: none, user_ids: true, min_count: 10}
      models:
        - popularity
        - logistic
        - grid:
            model:
              - {model: din, scorer_activation: relu, attention_dropout: 0.2}
              - {model: dien, scorer: [256, 256], attention_dropout: 0.3}
              - {model: bst, residual: false}
              - model: dmin
                heads: 2
                refiner: false
                scorer: [512, 256]
                scorer_activation: relu
                attention_dropout: 0.2
                activation: dice
              - sasrec
            encoding: *encodings
  - notebook: amazon_books
    parameters:
      data_dir: ../data/amazon_books
      metric: ndcg@200
      baseline: naive
      models:
        - popularity
        - markov
        - sequential_rules
        - model: cosine_sasrec
          grid:
            blocks: [2, 8, 12, 16]
            encoding: *encodings
