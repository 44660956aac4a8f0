"""What only a real browser can show."""

import numpy as np
import pytest
from driving import (
    STATES,
    chromium,
    frames_drawn,
    new_page,
    press_play,
    serving,
    skip_without_chromium,
)

import rnncore as rc

CAMERA = "chart => chart._fullLayout.scene._scene.getCamera()"


@pytest.fixture(scope="module")
def session():
    skip_without_chromium()
    with serving() as address, chromium() as browser:
        yield address, browser


@pytest.fixture
def visit(session):
    """Opens a page, and afterwards checks that it raised nothing and asked no other host."""
    address, browser = session
    page, errors, requests = new_page(browser), [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: requests.append(request.url))

    def go(path=""):
        page.goto(f"{address}/{path}")
        page.wait_for_selector(".rnn-lab-chart[data-frames]")
        return page

    yield go
    assert page.locator(".stException").count() == 0
    page.close()
    assert errors == []
    assert [url for url in requests if not url.startswith((address, "blob:", "data:"))] == []


def eye(page):
    return np.array(list(page.locator(STATES).evaluate(CAMERA)["eye"].values()))


def wait_for_frames(page, count):
    page.wait_for_function(
        "([chart, least]) => document.querySelector(chart).dataset.frames >= least",
        arg=[STATES, frames_drawn(page) + count],
    )


def test_training_keeps_the_chart_and_its_camera(visit):
    page = visit("?steps=100000")
    frames_drawn(page)
    start, canvas = eye(page), page.locator(f"{STATES} canvas").first.element_handle()
    press_play(page)
    wait_for_frames(page, 2)

    box = page.locator(STATES).bounding_box()
    x, y = box["x"] + box["width"] / 3, box["y"] + box["height"] / 2
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + 80, y + 20, steps=4)
    held = frames_drawn(page)
    page.wait_for_timeout(700)
    assert frames_drawn(page) == held
    page.mouse.up()
    wait_for_frames(page, 1)
    turned = eye(page)
    assert np.linalg.norm(turned - start) > 0.3

    wait_for_frames(page, 3)
    page.get_by_role("radio", name="LSTM").click()
    page.get_by_text("still uses the settings").wait_for()
    page.get_by_role("radio", name="Time").click()
    press_play(page)
    page.get_by_text("Paused at step").wait_for()
    np.testing.assert_allclose(eye(page), turned, atol=1e-3)
    assert canvas.evaluate("canvas => canvas.isConnected")
    assert "cell=lstm" in page.url


def test_a_run_survives_a_page_switch_and_can_be_replayed(visit):
    page = visit()
    press_play(page)
    page.get_by_role("button", name="Pause").wait_for()
    page.get_by_role("link", name="How it works").click()
    page.get_by_text("Reading the charts").wait_for()
    page.get_by_role("link", name="Train").click()
    page.get_by_text("Test data: accuracy 100.00%").wait_for()

    page.get_by_role("slider", name="Replay training").press("Home")
    page.get_by_text("Replaying step 0 of 1,500").wait_for()
    page.get_by_role("slider", name="Walk through a sequence").press("Home")
    page.wait_for_function(
        """([states, other]) => document.querySelector(states)._fullData.at(-2).x.length == 1
            && document.querySelector(other).layout.shapes[0].x0 == 0""",
        arg=[STATES, ".st-key-predictions .rnn-lab-chart"],
    )


def test_an_uploaded_file_trains_downloads_and_reopens(visit, tmp_path):
    name = "<b>Umsätze</b> *€* :red[x]"
    rows = [f"01.{k % 12 + 1:02}.{2010 + k // 12};{k + 9 * (k % 12)},5\r\n" for k in range(144)]
    csv = tmp_path / "my sales.csv"
    csv.write_bytes(f"Monat;{name}\r\n{''.join(rows)}".encode("cp1252"))
    page = visit("?full_speed=true&view=2d")
    page.locator("input[type=file]").set_input_files(csv)
    page.get_by_text(f"Forecasting “{name}” in my sales.csv (144 rows)").wait_for()
    press_play(page)
    page.get_by_text("Test data: RMSE").wait_for()
    assert page.locator(".st-key-forecast .ytitle").text_content() == name

    page.get_by_text("Take it with you").click()
    page.get_by_text("and the data that the run was trained on").wait_for()
    with page.expect_download() as download:
        page.get_by_role("button", name="Download run").click()
    download.value.save_as(tmp_path / "run.npz")
    run = rc.load(tmp_path / "run.npz")
    assert run.forecast()[0] == pytest.approx(144.5, abs=5)  # the last value is 242.5

    page = visit("?view=2d")
    page.locator("input[type=file]").set_input_files(tmp_path / "run.npz")
    page.get_by_text(f"Test data: RMSE {run.metrics['rmse']:.3g}").wait_for()


def test_the_comparison_page_draws_every_tab(visit):
    page = visit("compare")
    page.get_by_text("44 of 44 sums agree").wait_for()
    page.get_by_role("figure", name="Error of each sum").locator(".point").nth(43).wait_for()
    page.get_by_role("tab", name="Classic mistakes").click()
    page.get_by_text("Gate order", exact=True).click()
    page.wait_for_url("**gate_order=true*")
    page.reload()
    page.locator(".legend", has_text="gate order").wait_for()
    page.get_by_role("tab", name="Speed").click()
    page.locator(".legend", has_text="published: cuDNN on a V100").wait_for()

    page = visit("compare?emulate=true")
    page.get_by_role("cell", name="tf32 emulated on the CPU").wait_for()
    charts = {"Trajectories": "Hidden states", "Every gradient": "each output", "Training": "Gaps"}
    for tab, name in charts.items():
        page.get_by_role("tab", name=tab).click()
        chart = page.get_by_role("figure", name=name)
        chart.locator(".scatterlayer .trace").first.wait_for(state="attached")
        assert "fused float32" in chart.locator(".legend").text_content()
