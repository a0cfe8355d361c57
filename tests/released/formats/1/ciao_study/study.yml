# receval run study.yml
title: My study
runs:
  - name: first
    notebook: notebooks/study.ipynb
    parameters:  # the notebook's first code cell lists them all
      simulated: true  # remove this after: receval fetch ciao
