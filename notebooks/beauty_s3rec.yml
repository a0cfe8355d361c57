# Our models beside published scores: receval run notebooks/beauty_s3rec.yml
# The primary claim: SASRec is better than every rival in NDCG@10. SASRec with content is its variant, and no rival.
title: Amazon Beauty under S3-Rec's protocol
runs:
  - name: beauty
    notebook: next_item
    parameters:
      events: ../data/beauty/Beauty.txt
      attributes: ../data/beauty/Beauty_item2attributes.json
      name: Amazon Beauty
      like: s3rec
      metric: ndcg@10
      trials: 0
      focus: sasrec
      compact: true
      seeds: [0, 1, 2]
      neural: {threads: 1}
      models:
        - popularity
        - markov
        - sequential_rules
        - content_rules
        - sasrec
        - {model: sasrec, content: true, name: sasrec with content, variant_of: sasrec}
      about: >-
        This is the Amazon Beauty 5-core (McAuley et al., 2015) with its attributes, as Zhou et al. prepared it for
        CIKM 2020, in the file's own order. The defaults of SASRec, sequential rules and content rules were chosen on
        its validation data.
