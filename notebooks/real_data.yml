# The published reports under reports/real_data. data/README.md says where these prepared copies come from.
title: Baselines on prepared copies of real data
runs:
  - name: delicious_sessions
    notebook: next_item
    parameters:
      events: ../data/delicious_sessions/events.csv
      friends: ../data/delicious_sessions/friends.csv
      name: Delicious (SEFrame's copy)
      models: [random, popularity, markov, own_history, item_knn, svd, friends]
      hide_seen: false
      ties: file
      other_ties: group
      about: >-
        This is the copy of Delicious (Cantador, Brusilovsky and Kuflik, HetRec 2011) that Chen and Wong prepared
        for WSDM 2021, with tags as items. It is already filtered to 1,313 of the 1,867 users that STEN (Li et al.,
        CIKM 2021) is reported to use. Its times are only the order of the bookmarks, and its friendships have no
        dates. One bookmark's tags share a time: ties=file predicts the last tag from the others, and ties=group
        predicts the whole last bookmark. Neither score is comparable with the paper's.
  - name: yelp_2019
    notebook: next_item
    parameters:
      events: ../data/yelp_2019/events.csv
      name: Yelp 2019
      about: >-
        These are the Yelp Open Dataset's reviews of 2019, as Dang et al. prepared them for AAAI 2023, with five
        events or more for each user and business. STEN (Li et al., CIKM 2021) uses the earliest tenth of the
        reviews instead, keeps businesses with ten events, and has a friend graph, which this copy lacks. The
        scores are not comparable with the paper's.
  - name: beauty_click
    notebook: click
    parameters:
      events: ../data/beauty/Beauty.txt
      categories: ../data/beauty/Beauty_item2attributes.json
      name: Amazon Beauty
      about: >-
        This is the Amazon Beauty 5-core (McAuley et al., 2015), as Zhou et al. prepared it for CIKM 2020, built
        into a click task the way Amazon Electronics was. CAPE (Yuan et al., 2025) uses Electronics, which has
        8.5 times the reviews, and stops training on its test file. The Beauty file has no times, so its order
        within a day is kept, and an item's category is its last listed attribute. The scores are not comparable
        with the paper's.
