# What do counting models reach on Ciao if they know when the target happens? receval run notebooks/target_time.yml
# No model is judged. The score to read is that of recent_popularity, which counts the events just before that time.
title: Counting models on Ciao, told the target's time
runs:
  - notebook: ciao
    parameters:
      data_dir: ../data/ciao
      query_time: target
      trials: 0
      models: [popularity, recent_popularity, ease]
      focus: ""
