# What do counting models reach on Ciao if they know when the target happens? receval run notebooks/target_time.yml
# No model is judged. The figure to read is the shortcut "other users' future": popularity on both sides of that time.
title: Counting models on Ciao, told the target's time
runs:
  - notebook: ciao
    parameters:
      data_dir: ../data/ciao
      query_time: target
      models: [popularity, recent_popularity, ease]
      focus: ""
      ids: false
