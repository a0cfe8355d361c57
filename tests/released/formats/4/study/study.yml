# receval run study.yml
title: My study
parameters:
  # To judge the model in my_model.py:
  # models: [popularity, sequential_rules, ease, "my_model:MyModel"]
  # focus: MyModel
runs:  # add an entry for each dataset, and the index page gets a main table
  - name: first
    notebook: notebooks/study.ipynb
    parameters:  # the notebook's first code cell lists them
      events: data/example/events.csv  # simulated; name your own log here
