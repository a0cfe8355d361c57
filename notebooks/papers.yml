# STEN's three datasets at the paper preset. Get the data first, with `receval fetch`; a GPU is advisable.
# Each model has the loss of its own source. To hold the loss equal, add `loss: cross_entropy` under neural.
title: STEN's evaluation, with a reconstruction of its model
parameters:
  preset: paper
  models:
    - popularity
    - markov
    - friends
    - bpr
    - fpmc
    - gru4rec
    - sasrec
    - bert4rec
    - tisasrec
    - diffnet
    - sten
    - {model: sten, name: sten without graph, graph: false}
    - {model: sten, name: sten without mutual, mutual: false}
    - {model: sten, name: sten without self, self_attention: false}
    - {model: sten, name: sten without time, time: false}
runs:
  # The paper's summary lists the lengths 300, 30 and 50. We take them to be in this order.
  - notebook: delicious
    parameters: {data_dir: ../data/delicious, neural: {length: 300}}
  - notebook: yelp
    parameters: {data_dir: ../data/yelp, neural: {length: 30}}
  - notebook: ciao
    parameters: {data_dir: ../data/ciao, neural: {length: 50}}
