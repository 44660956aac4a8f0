"""Each task's defaults over ten seeds, and how long they take with kernels cached.

python benchmarks/seeds.py
"""

import statistics
import time

import rnncore as rc

_SEEDS = range(10)

# The score, and how small a share of the baseline's it must be.
_GOALS = {
    "adding": ("mse", 0.05),
    "sine": ("mse", 0.05),
    "sunspots": ("rmse", 0.75),
    "co2": ("rmse", 0.75),
}


def succeeded(run: rc.Run) -> bool:
    if run.task.name == "flipflop":
        return run.metrics["accuracy"] >= 0.999
    score, share = _GOALS[run.task.name]
    return run.metrics[score] < share * run.baselines[score]


def main() -> None:
    rc.train("flipflop", steps=1)
    print("| Task | Succeeded | Test score: median (range) | Baseline | Seconds: median (range) |")
    print("|---|---|---|---|---|")
    for task in rc.data.TASKS:
        runs, seconds = [], []
        for seed in _SEEDS:
            started = time.perf_counter()
            runs.append(rc.train(task, seed=seed))
            seconds.append(time.perf_counter() - started)
        name, baseline = next(iter(runs[0].baselines.items()))
        scores = spread([run.metrics[name] for run in runs], ".3g")
        successes = f"{sum(map(succeeded, runs))} of {len(runs)}"
        cells = (
            f"`{task}`",
            successes,
            f"{name} {scores}",
            f"{baseline:.3g}",
            spread(seconds, ".1f"),
        )
        print(f"| {' | '.join(cells)} |")


def spread(values: list[float], style: str) -> str:
    return f"{statistics.median(values):{style}} ({min(values):{style}} to {max(values):{style}})"


if __name__ == "__main__":
    main()
