# What `make report` runs. It needs no download. The networks are small and train briefly, so that it takes minutes.
title: receval demo
about: |
  This demo shows that the kit runs, and what its reports look like. Its networks are toys: small, untuned and briefly trained. Its verdicts say nothing about CAPE, STEN or SASRec, and our full studies contradict some of them.
  To run a paper's own evaluation, use "receval fetch ciao" and "receval run ciao" for STEN, or "receval fetch amazon_electronics" and "receval run amazon_electronics" for CAPE.
links:
  Our real findings: ../docs/findings.md
  CAPE on long histories: ../reports/cape_long_histories/index.html
  CAPE on Amazon Electronics: ../reports/cape_electronics/index.html
  STEN on real data: ../reports/sten_paper/index.html
  SASRec against cheap baselines: ../reports/default_protocol/index.html
parameters:
  preset: small
  metric: ndcg@10
runs:
  - name: movielens_cape
    notebook: next_item
    parameters:
      dataset: movielens_demo
      title: CAPE on MovieLens (small)
      holdout: last
      focus: cape
      baseline: naive
      neural: &quick {blocks: 1, windows: newest, batch_size: 32, learning_rate: 0.01, anneal: true, epochs: 10, validate_every: 5}
      models: [sequential_rules, ease, {model: sasrec, grid: {encoding: [naive, rope, cape]}}]
      about: >-
        This is a demo, with a small network and short training. It holds out each user's last rating, as CAPE's paper
        (Yuan et al., 2025) does, but on other data. It is no test of that paper.
  - name: ciao_sten
    notebook: ciao
    parameters:
      simulated: true
      periods: 0
      neural: {learning_rate: 0.01, anneal: true, epochs: 20, validate_every: 5}
      models:
        - popularity
        - sequential_rules
        - ease
        - tisasrec
        - sten
        - {model: sten, name: sten with our repairs, variant_of: sten, null_slot: true, residual: true, log_time: true}
  - name: movielens_sasrec
    notebook: next_item
    parameters:
      dataset: movielens_demo
      title: SASRec on MovieLens (small)
      focus: sasrec
      neural: *quick
      models: [popularity, sequential_rules, ease, sasrec]
      about: This is a demo. The cheap baselines are tuned, while the network is small, untuned and briefly trained.
