"""Fit networks on a GPU and on one thread of the same machine, on Ciao: python benchmarks/gpu.py data/ciao"""

import sys

import torch
from tables import write_table

import receval_nb as rv

MODELS = ["sasrec", "hstu", "sten"]
NEURAL = {"width": 100, "epochs": 12, "weight_decay": 0.1, "threads": 1}


def validated(split: rv.Split, model: str, **options: object) -> tuple[float, float]:
    """Return the seconds of one fit, and its Recall@10 on the validation queries."""
    results = rv.Experiment(None, split, [model], seeds=[0], trials=0, neural=NEURAL | options).validate(strict=True)
    return results.runs[0].seconds or 0, results.values(results.models[0], "recall@10").mean()


def main() -> None:
    split = rv.NextItem(holdout="last", min_user_events=5, min_item_events=5).split(rv.load("ciao", sys.argv[1]))
    rows = []
    for model in MODELS:
        for device in ("cuda", "cpu"):  # kernels are loaded and compiled at their first use
            validated(split, model, device=device, epochs=1)
        torch.cuda.reset_peak_memory_stats()
        (on_cpu, cpu_recall), (on_gpu, gpu_recall) = (validated(split, model, device=each) for each in ("cpu", "cuda"))
        times = [f"{on_cpu:.0f}", f"{on_gpu:.0f}", f"{on_cpu / on_gpu:.1f}"]
        memory = torch.cuda.max_memory_allocated() / 1e9
        rows.append([f"`{model}`", *times, f"{cpu_recall:.4f}", f"{gpu_recall:.4f}", f"{memory:.1f}"])
        print(rows[-1], flush=True)
    card = torch.cuda.get_device_name()
    header = [
        "Model",
        "One thread, s",
        f"{card}, s",
        "Ratio",
        "Recall@10, CPU",
        "Recall@10, GPU",
        "Peak on the GPU, GB",
    ]
    write_table("gpu", header, rows)


if __name__ == "__main__":
    main()
