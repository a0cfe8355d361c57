# CAPE's click study on Amazon Electronics: receval run notebooks/cape_electronics.yml --jobs 2
# The primary claim: CAPE is better than the plain learned position ("naive") in AUC, averaged over the grid's rows.
# All cells share their settings and their seeds, and none is tuned. The study takes about two hours of one core.
# It has two of the paper's five networks, so that its outcomes are small enough to be published whole.
title: CAPE against other position encodings, in click prediction on Amazon Electronics
runs:
  - name: electronics
    notebook: amazon_electronics
    parameters:
      data_dir: ../data/electronics_2018
      focus: cape
      baseline: naive
      compact: true
      seeds: [0, 1, 2, 3, 4]
      neural: {threads: 1, epochs: 12}
      models:
        - popularity
        - logistic
        - grid:
            model: [din, sasrec]
            encoding: [none, naive, rope, cope, cape]
      convergence: [din + naive, din + cape, sasrec + naive, sasrec + cape]
      show_positions: true
      about: >-
        A review counts as a click. This copy of Amazon Electronics is from 2018, and has under a third of the reviews of the
        release of 2014 that CAPE's paper uses. It has no times: its order is taken to be by time, and ties are probably sorted
        by item. It came filtered by a rule that we do not know, and an item's category is the rarest that is listed for it.
        Two of the paper's five backbones ran, each with five encodings. They are a quarter as wide as in the paper, and read
        20 events in place of 100.
