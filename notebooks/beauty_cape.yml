# CAPE's click study on Amazon Beauty: receval run notebooks/beauty_cape.yml --jobs 2
# The primary claim: CAPE is better than the plain learned position ("naive"), averaged over the grid's rows.
# All cells of a grid share their settings and their seeds. The 125 runs take about three hours of one core.
title: CAPE's position encodings on Amazon Beauty
parameters:
  events: ../data/beauty/Beauty.txt
  name: Amazon Beauty
  focus: cape
  baseline: naive
  compact: true
  seeds: [0, 1, 2, 3, 4]
  neural: {threads: 1}
runs:
  - name: click
    notebook: click
    parameters:
      categories: ../data/beauty/Beauty_item2attributes.json
      models:
        - popularity
        - logistic
        - grid:
            model: [din, dien, bst, dmin, sasrec]
            encoding: [none, naive, rope, cope, cape]
      neural: {threads: 1, epochs: 12}
      show_positions: true
      robustness: [popularity, logistic]
      placebos: [logistic, din + cape]
      convergence: [din + naive, din + cape, bst + naive, bst + cape]
      about: >-
        This is the Amazon Beauty 5-core (McAuley et al., 2015), as Zhou et al. prepared it for CIKM 2020, built
        into a click task the way Amazon Electronics was. CAPE (Yuan et al., 2025) uses Electronics, which has
        8.5 times the reviews, with four times our width, and stops training on its test file. Only DIN with CAPE
        runs from its published code; the other pairings are wired by us. The Beauty file has no times, so its
        order within a day is kept, and an item's category is its last listed attribute. Each cell had the same
        12 epochs and no tuning of its own. The scores are not comparable with the paper's,
        where CAPE gains 0.0022 in AUC on average.
