"""A short series with a repeated month, from the question to the forecasts."""

import numpy as np
from pages import job_of, opened, press, ran, trained, upload, words

import rnncore as rc

MONTHS = np.arange("2020-01", "2025-01", dtype="M8[M]")
SALES = "month,sales\n" + "".join(f"{m},{100 + k + k % 12}\n" for k, m in enumerate(MONTHS))


def test_a_short_series_gets_advice_and_the_baselines_forecasts_but_no_interval():
    app = upload(opened(full_speed="true"), "sales.csv", f"{SALES}2024-12,5\n".encode())
    assert "different values at the same time" in words(app)
    press(app, "their sum")
    ran(app.number_input(key="horizon").set_value(6))
    trained(ran(app.number_input(key="steps").set_value(3)))
    assert "No horizon can be judged on these 60 rows." in words(app)
    assert "This forecast has no interval. The test period has 4 forecasts" in words(app)
    shown = next(frame.value for frame in app.dataframe if "When" in frame.value)
    assert list(shown)[:3] == ["When", "Network", "Repeat the last value"]
    np.testing.assert_allclose(shown["Repeat the last value"], 170 + 5)
    np.testing.assert_allclose(shown["Network"], rc.analysis.backtest(job_of(app).run).forecast)
