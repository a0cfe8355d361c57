# STEN on its paper's datasets, one at a time: receval run notebooks/sten_paper.yml --only ciao --jobs 2
# The primary claim on each: the focus is better than every rival in Recall@10, under the paper's protocol.
# The focus is the STEN that validates better, and the periods repeat it beside the two rivals that validate best.
# Both are chosen with `-p stage validation`, before the test. Each tuned model has eight trials on validation data.
# Delicious is an exception: its focus is Ciao's, and the rivals in its periods are the two best cheap baselines.
# Yelp takes about two hours of one core, and Ciao about four. Delicious takes several times as long.
title: STEN on Ciao, Delicious and Yelp
about: |
  STEN (Li et al., CIKM 2021) predicts a user's next item from their own and their friends' recent events. Its authors published no code, so both versions here are ours. "STEN" has the paper's network. "Repaired STEN" may also ignore all friends, reads the user's own items beside theirs, and takes the logarithm of delays. Tuning chose the losses of both, and on no dataset are they the paper's.
  As in the paper, each user's last event is held out. Our copies of the data are smaller than the paper's, and each report says how they differ. Some runs shared their cores with other work, so their seconds do not compare the models' costs.
parameters:
  compact: true
  seeds: [0, 1, 2, 3, 4]
  trials: 8
runs:
  - name: ciao
    notebook: ciao
    parameters:
      data_dir: ../data/ciao
      neural: {threads: 1, width: 100, epochs: 12}
      focus: Repaired STEN
      models:
        - popularity
        - markov
        - friends
        - recent_popularity
        - session_knn
        - sequential_rules
        - ease
        - &tisasrec
          model: tisasrec
          search: &search
            loss: [shared_softmax, bpr]
            learning_rate: [0.001, 0.005, 0.01]
            dropout: [0.1, 0.3, 0.5, 0.7]
            weight_decay: {low: 0.03, high: 3.0, log: true}
        - &sasrec {model: sasrec, search: *search}
        - &thp {model: thp, search: *search}
        - &diffnet {model: diffnet, search: *search}
        - &sbpr {model: sbpr, search: {<<: *search, loss: [bpr]}}
        - &written
          model: sten
          search: &sten_search {<<: *search, score_against: [graph, lookup], process_weight: [0.0, 0.1, 1.0]}
        - &repaired
          <<: &repairs {model: sten, null_slot: true, residual: true, log_time: true}
          name: Repaired STEN
          search: *sten_search
        - {<<: *repairs, name: Without the graph, graph: false, variant_of: Repaired STEN}
        - {<<: *repairs, name: Without the mutual network, mutual: false, variant_of: Repaired STEN}
        - {<<: *repairs, name: Without the self network, self_attention: false, variant_of: Repaired STEN}
        - {<<: *repairs, name: Without time, time: false, variant_of: Repaired STEN}
      placebos: [Repaired STEN]
      convergence: [Repaired STEN, tisasrec]
      period_models: [Repaired STEN, sequential_rules, ease]
      about: >-
        This is the large public release of Ciao, which is not the paper's: no filter gives the counts of its Table 1. Times
        are whole days, and friendships have no dates. We revised our STEN after an earlier study had scored this test set,
        which the run history below does not count. Repaired STEN may ignore all friends, reads the user's own items beside
        theirs, and takes the logarithm of delays. Both STENs were tuned, and their chosen trial has a softmax loss in place
        of the paper's BPR, and no point-process loss.
  - name: delicious
    notebook: delicious
    parameters:
      data_dir: ../data/delicious_sessions
      neural: {threads: 1, width: 100, epochs: 48}
      focus: Repaired STEN  # it validated better on Ciao
      models: [popularity, markov, own_history, friends, recent_popularity, session_knn, sequential_rules, ease,
        *tisasrec, *repaired]
      convergence: [Repaired STEN, tisasrec]
      period_models: [Repaired STEN, own_history, sequential_rules]
      about: >-
        This is Chen and Wong's copy of Delicious, with tags as items. It came filtered, with 1,313 of the 1,867 users in
        the paper's Table 1 and no bookmark that has only a single tag. It has the bookmarks' order in place of their
        times, so no model sees a real delay, and its friendships have no dates. Repaired STEN may ignore all friends, reads
        the user's own items beside theirs, and takes the logarithm of delays. Its chosen trial has a softmax loss in place
        of the paper's BPR, and no point-process loss. Both networks have 48 epochs, since Repaired STEN validated clearly
        lower with 12 and with 24. The run history below does not count those earlier runs, which scored validation data
        only.
  - name: yelp
    notebook: yelp
    parameters:
      data_dir: ../data/yelp_friends
      neural: {threads: 1, width: 100}
      focus: Repaired STEN
      models: [popularity, markov, friends, recent_popularity, session_knn, sequential_rules, ease,
        *tisasrec, *sasrec, *thp, *diffnet, *sbpr, *written, *repaired]
      placebos: [Repaired STEN]
      convergence: [Repaired STEN, tisasrec, sasrec, thp]
      period_models: [Repaired STEN, ease, thp]
      about: >-
        This is a copy of Yelp from 2016 with 1,000 users, four fifths of whose reviews are in one city. The paper uses the
        first tenth of a whole release, with 74,982 users. The filter is the paper's. Times are whole days, and friendships
        have no dates. Repaired STEN may ignore all friends, reads the user's own items beside theirs, and takes the
        logarithm of delays. Both STENs were tuned, and their chosen trial has a softmax loss in place of the paper's BPR,
        and no point-process loss.
