"""The app's first picture, watching pace and frame rate, in headless Chromium.

python benchmarks/app.py
"""

import importlib
import statistics
import sys
import time
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "browser"))
driving: Any = importlib.import_module("driving")

_REPEATS = 5

# Notes when each chart finishes a frame, and when the run starts and ends.
_WATCH = """() => new Promise((done) => {
  const frames = {};
  const words = document.querySelector(".rnn-lab-words");
  for (const name of ["states", "predictions", "loss"]) {
    const chart = document.querySelector(`.st-key-${name} .rnn-lab-chart`);
    frames[name] = [];
    new MutationObserver(() => frames[name].push(performance.now() / 1000))
      .observe(chart, { attributeFilter: ["data-frames"] });
  }
  new MutationObserver(() => words.textContent.startsWith("Finished") && done(frames))
    .observe(words, { childList: true });
  document.querySelector(".st-key-play button").click();
})"""


def first_picture(browser: Any, address: str) -> tuple[Any, float]:
    page, started = driving.new_page(browser), time.perf_counter()
    page.goto(address)
    driving.frames_drawn(page)
    return page, time.perf_counter() - started


def watch(browser: Any, address: str) -> tuple[float, float]:
    """Seconds for the default run, and the slowest chart's frames a second."""
    page, _ = first_picture(browser, address)
    page.wait_for_timeout(3000)
    started = time.perf_counter()
    frames = page.evaluate(_WATCH)
    seconds = time.perf_counter() - started
    page.close()
    return seconds, min((len(times) - 1) / (times[-1] - times[0]) for times in frames.values())


def spread(values: tuple[float, ...]) -> str:
    return f"{statistics.median(values):.1f} ({min(values):.1f} to {max(values):.1f})"


def main() -> None:
    with driving.chromium() as browser:
        with driving.serving() as address:  # the browser's own first start is not ours
            first_picture(browser, address)[0].close()
        with driving.serving() as address:
            page, seconds = first_picture(browser, address)
            page.close()
        print(f"First picture from a new server: {seconds:.1f} s")
        with driving.serving() as address:
            for view in ("3d", "2d"):
                runs = [watch(browser, f"{address}/?view={view}") for _ in range(_REPEATS)]
                durations, rates = zip(*runs, strict=True)
                print(f"{view}: {spread(durations)} s a run, {spread(rates)} frames a second")


if __name__ == "__main__":
    main()
