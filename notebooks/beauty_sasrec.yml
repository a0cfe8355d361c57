# SASRec against a published result: receval run notebooks/beauty_sasrec.yml
title: SASRec on Amazon Beauty, against a published result
runs:
  - name: beauty
    notebook: next_item
    parameters:
      events: ../data/beauty/Beauty.txt
      name: Amazon Beauty
      ties: file
      metric: ndcg@10
      models: [popularity, markov, sasrec]
      baseline: markov
      preset: paper
      neural: {epochs: 60, threads: 1}
      seeds: [0]
      about: >-
        This is the Amazon Beauty 5-core (McAuley et al., 2015), as Zhou et al. prepared it for CIKM 2020, in the
        file's own order. The published figures for SASRec with full cross-entropy, width 64, two blocks, two heads
        and dropout 0.5 are Recall@10 0.0926 and NDCG@10 0.0561. This run checks our SASRec against them, with one
        seed, no tuning and at most 60 epochs; we accept an NDCG@10 from 0.050 to 0.061.
