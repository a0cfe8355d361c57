"""Scores that others have published on well-known datasets, under leave-one-out with all unseen items ranked."""

from typing import NamedTuple

from receval_nb.protocols.split_info import SplitInfo
from receval_nb.results.run import Run


class Published(NamedTuple):
    model: str
    #: "softmax" or "bce", where a model is commonly trained either way and scores very differently.
    loss: str
    recall_at_10: float
    ndcg_at_10: float
    source: str


_S3REC = "the repository of Zhou et al. (CIKM 2020)"
_BSAREC = "the training log in the repository of Shin et al. (AAAI 2024)"
_GUSAK = "Gusak et al., RecSys 2025 (the best of a grid)"
_BOARD = "RecBoard, a third party's benchmark"
_KLENITSKIY = "Klenitskiy and Vasilev, RecSys 2023"
_ZHAI = "Klenitskiy and Vasilev, as Zhai et al. (ICML 2024) quote them"
_PETROV = "Petrov and Macdonald, RecSys 2022"

#: By each dataset's name, and its users, items and events after filtering.
SCORES = {
    ("Amazon Beauty", 22_363, 12_101, 198_502): [
        Published("sasrec", "softmax", 0.0974, 0.0588, _GUSAK),
        Published("sasrec", "bce", 0.0668, 0.0354, _BOARD),
        Published("sasrec", "bce", 0.0605, 0.0318, _S3REC),
        Published("gru4rec", "softmax", 0.0638, 0.0356, _GUSAK),
        Published("gru4rec", "bce", 0.0402, 0.0204, _BOARD),
        Published("gru4rec", "", 0.0283, 0.0137, _S3REC),
        Published("bert4rec", "", 0.0730, 0.0406, _BOARD),
        Published("bert4rec", "", 0.0692, 0.0400, _GUSAK),
        Published("bert4rec", "", 0.0347, 0.0170, _S3REC),
        Published("bsarec", "", 0.1008, 0.0611, _BSAREC),
        Published("hstu", "", 0.0945, 0.0543, _BOARD),
        Published("bpr", "", 0.0447, 0.0227, _BOARD),
    ],
    ("Amazon Toys", 19_412, 11_924, 167_597): [
        Published("sasrec", "bce", 0.0766, 0.0432, _BOARD),
        Published("sasrec", "bce", 0.0675, 0.0374, _S3REC),
        Published("gru4rec", "bce", 0.0410, 0.0224, _BOARD),
        Published("gru4rec", "", 0.0176, 0.0084, _S3REC),
        Published("bert4rec", "", 0.0693, 0.0404, _BOARD),
        Published("bert4rec", "", 0.0203, 0.0099, _S3REC),
        Published("hstu", "", 0.0997, 0.0598, _BOARD),
        Published("bpr", "", 0.0426, 0.0225, _BOARD),
    ],
    ("Amazon Sports", 35_598, 18_357, 296_337): [
        Published("sasrec", "softmax", 0.0563, 0.0329, _GUSAK),
        Published("sasrec", "bce", 0.0373, 0.0200, _BOARD),
        Published("sasrec", "bce", 0.0350, 0.0192, _S3REC),
        Published("gru4rec", "softmax", 0.0333, 0.0177, _GUSAK),
        Published("gru4rec", "bce", 0.0187, 0.0094, _BOARD),
        Published("gru4rec", "", 0.0204, 0.0110, _S3REC),
        Published("bert4rec", "", 0.0397, 0.0214, _BOARD),
        Published("bert4rec", "", 0.0369, 0.0186, _GUSAK),
        Published("bert4rec", "", 0.0191, 0.0099, _S3REC),
        Published("hstu", "", 0.0587, 0.0332, _BOARD),
        Published("bpr", "", 0.0298, 0.0152, _BOARD),
    ],
    ("MovieLens 1M", 6_040, 3_416, 999_611): [
        Published("sasrec", "softmax", 0.3207, 0.1858, _GUSAK),
        Published("sasrec", "softmax", 0.3152, 0.1821, _KLENITSKIY),
        Published("sasrec", "bce", 0.2500, 0.1341, _KLENITSKIY),
        Published("gru4rec", "softmax", 0.2887, 0.1679, _GUSAK),
        Published("gru4rec", "softmax", 0.2811, 0.1648, _ZHAI),
        Published("bert4rec", "", 0.2841, 0.1561, _GUSAK),
        Published("bert4rec", "", 0.2843, 0.1537, _KLENITSKIY),
        Published("bert4rec", "", 0.2821, 0.1516, _PETROV),
    ],
}


def matching_scores(study: SplitInfo) -> tuple[str, list[Published]]:
    """Return the dataset's name and its published scores, if the study has its counts and their protocol."""
    protocol, size = study.protocol, study.origin.steps[-1]
    keeps_order = protocol.get("ties") == "file" or "later_training_share" not in study.facts
    is_other_task = study.sampled or study.origin.simulated or study.knows_target_time or study.is_validation
    has_other_options = any(protocol.get(option) for option in ("refit", "rerank", "test_users"))
    is_leave_one_out = protocol.get("holdout") == "last" and protocol.get("hide_seen") and keeps_order
    if is_leave_one_out and not is_other_task and not has_other_options:
        for (name, *counts), scores in SCORES.items():
            if counts == [size.users, size.items, size.events] and study.measures.recipe == "paper":
                return name, scores
    return "", []


def scores_for(run: Run, scores: list[Published]) -> list[Published]:
    """Return the published scores of the run's model. If some were made with its kind of loss, return only those."""
    own = [each for each in scores if each.model == (run.key or run.model).lower()]
    loss = str(run.settings.get("loss", ""))
    kind = "softmax" if loss.endswith(("softmax", "cross_entropy")) else loss
    return [each for each in own if kind and each.loss == kind] or own
