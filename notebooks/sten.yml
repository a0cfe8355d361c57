# The reconstruction of STEN against its rivals: receval run notebooks/sten.yml --jobs 2
# The primary claim on each dataset: it is better than every rival in Recall@10.
# The models that are tuned on a dataset have the same number of trials on its validation data.
# SR-GNN needs RecBole's environment, which `make recbole` builds.
title: A reconstruction of STEN against its rivals
parameters:
  focus: sten
  compact: true
  seeds: [0, 1, 2, 3, 4]
  neural: {threads: 1}
runs:
  - name: ciao
    notebook: ciao
    parameters:
      data_dir: ../data/ciao
      trials: 12
      models:
        - popularity
        - markov
        - friends
        - {model: recent_popularity, search: default}
        - {model: item_knn, search: default}
        - {model: session_knn, search: default}
        - {model: sequential_rules, search: default}
        - {model: ease, search: default}
        - {model: sten, search: default}
        - {model: sasrec, search: default}
        - {model: tisasrec, search: default}
        - {model: gru4rec, search: default}
        - {model: bpr, search: default}
        - {model: fpmc, search: default}
        - bert4rec
        - diffnet
        - recbole: SRGNN
          name: SR-GNN
          seeds: [0, 1, 2]
          epochs: 12
          stopping_step: 2
          learning_rate: 0.003
          train_batch_size: 512
          MAX_ITEM_LIST_LENGTH: 10
        - {model: sten, name: sten without graph, graph: false, variant_of: sten}
        - {model: sten, name: sten without mutual, mutual: false, variant_of: sten}
        - {model: sten, name: sten without self, self_attention: false, variant_of: sten}
        - {model: sten, name: sten without time, time: false, variant_of: sten}
      placebos: [friends, sten]
      convergence: [sten]
      robustness: [recent_popularity, ease, sten]
      protocols:
        the target's time known: {query_time: target}
  - name: delicious
    notebook: next_item
    parameters:
      events: ../data/delicious_sessions/events.csv
      friends: ../data/delicious_sessions/friends.csv
      name: Delicious
      holdout: last
      ties: group
      hide_seen: false
      trials: 5
      search: default
      models: [popularity, markov, own_history, friends, item_knn, session_knn, sequential_rules, ease,
               gru4rec, sasrec, sten]
      about: >-
        This is the copy of Delicious (Cantador, Brusilovsky and Kuflik, HetRec 2011) that Chen and Wong prepared
        for WSDM 2021, with tags as items. It is already filtered to 1,313 of the 1,867 users that STEN (Li et al.,
        CIKM 2021) is reported to use. Its times are only the order of the bookmarks, and its friendships have no
        dates. The targets are all tags of a user's last bookmark, and tags that the user has used stay in the ranking.
        The networks train on the next tag, which mostly belongs to the same bookmark, and read 50 tags where the
        paper is reported to read 300. The scores are not comparable with the paper's.
