# The reconstruction of STEN against its rivals: receval run notebooks/sten.yml
# The primary claim on each dataset: it is better than every rival in Recall@10.
# On a dataset, all models have the same number of trials on validation data. The neural ones share one loss and five seeds.
title: A reconstruction of STEN against its rivals
parameters:
  focus: sten
  ids: false
  seeds: [0, 1, 2, 3, 4]
  neural: {threads: 1}
  trials: 4
  search: default
runs:
  - name: ciao
    notebook: ciao
    parameters:
      data_dir: ../data/ciao
      models:
        - popularity
        - markov
        - friends
        - recent_popularity
        - item_knn
        - session_knn
        - sequential_rules
        - ease
        - gru4rec
        - sasrec
        - tisasrec
        - sten
        - {model: sten, name: sten without graph, graph: false, variant_of: sten}
        - {model: sten, name: sten without mutual, mutual: false, variant_of: sten}
        - {model: sten, name: sten without self, self_attention: false, variant_of: sten}
        - {model: sten, name: sten without time, time: false, variant_of: sten}
      placebos: [friends, sten]
      robustness: [recent_popularity, ease, sten]
      protocols:
        the target's time known: {query_time: target}
  - name: delicious
    notebook: next_item
    parameters:
      events: ../data/delicious_sessions/events.csv
      friends: ../data/delicious_sessions/friends.csv
      name: Delicious
      ties: group
      hide_seen: false
      trials: 2
      models: [popularity, markov, own_history, friends, item_knn, session_knn, sequential_rules, ease,
               gru4rec, sasrec, tisasrec, sten]
      about: >-
        This is the copy of Delicious (Cantador, Brusilovsky and Kuflik, HetRec 2011) that Chen and Wong prepared
        for WSDM 2021, with tags as items. It is already filtered to 1,313 of the 1,867 users that STEN (Li et al.,
        CIKM 2021) is reported to use. Its times are only the order of the bookmarks, and its friendships have no
        dates. The targets are all tags of a user's last bookmark, and tags that the user has used stay in the ranking.
        The networks train on the next tag, which mostly belongs to the same bookmark, and read 50 tags where the
        paper is reported to read 300. The scores are not comparable with the paper's.
