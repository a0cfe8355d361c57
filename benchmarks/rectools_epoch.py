"""RecTools' side of `sasrec_epoch.py`, which runs it in RecTools' own environment."""

import json
import sys
import time
from pathlib import Path

import pandas as pd
import rectools
from pytorch_lightning import Callback, Trainer
from rectools.dataset import Dataset
from rectools.models import SASRecModel


class Stopwatch(Callback):
    """Times the epoch alone, without the preparation of the data."""

    def on_train_epoch_start(self, *_: object) -> None:
        self.started = time.perf_counter()

    def on_train_epoch_end(self, *_: object) -> None:
        Path(sys.argv[3]).write_text(
            json.dumps({"seconds": time.perf_counter() - self.started, "version": rectools.__version__})
        )


def trainer() -> Trainer:
    quiet = {
        "logger": False,
        "enable_checkpointing": False,
        "enable_progress_bar": False,
        "enable_model_summary": False,
    }
    return Trainer(max_epochs=1, accelerator="cpu", callbacks=[Stopwatch()], **quiet)


def main() -> None:
    train, settings = pd.read_csv(sys.argv[1]), json.loads(sys.argv[2])
    events = train.rename(columns={"user": "user_id", "item": "item_id"})
    events = events.assign(weight=1.0, datetime=pd.to_datetime(train["position"], unit="s"))
    SASRecModel(
        n_factors=settings["width"],
        n_blocks=settings["blocks"],
        n_heads=settings["heads"],
        dropout_rate=settings["dropout"],
        session_max_len=settings["length"],
        batch_size=settings["batch_size"],
        lr=settings["learning_rate"],
        loss="sampled_softmax",
        n_negatives=settings["negatives"],
        get_trainer_func=trainer,
    ).fit(Dataset.construct(events[["user_id", "item_id", "weight", "datetime"]]))


if __name__ == "__main__":
    main()
