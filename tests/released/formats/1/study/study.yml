# receval run study.yml
title: My study
runs:
  - name: first
    notebook: notebooks/study.ipynb
    parameters:  # the notebook's first code cell lists them all
      events: data/example/events.csv  # simulated; name your own log here
