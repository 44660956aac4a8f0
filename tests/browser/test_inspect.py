"""The Inspect page in a real browser."""

import re
from pathlib import Path

import numpy as np
import pytest
from driving import chromium, new_page, serving, skip_without_chromium

import rnncore as rc

pytestmark = pytest.mark.slow

STATES = ".st-key-inspect-chart-states .rnn-lab-chart"
CAMERA = "chart => chart._fullLayout.scene._scene.getCamera().eye"


@pytest.fixture
def page():
    """Afterwards, checks that the page raised nothing."""
    skip_without_chromium()
    with serving() as address, chromium() as browser:
        page, errors = new_page(browser, base_url=address), []
        page.set_default_timeout(180_000)  # compiling kernels on a busy machine
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        assert page.locator(".stException").count() == 0 and errors == []


def drawn(page, name):
    page.wait_for_selector(f".st-key-inspect-chart-{name} .rnn-lab-chart[data-frames]")


def press(page, label):
    page.locator("button").filter(has_text=label).first.click()


def test_the_camera_survives_training_and_every_view_draws(page, tmp_path):
    page.goto("/inspect")
    drawn(page, "states")
    first, box = page.locator(STATES).evaluate(CAMERA), page.locator(STATES).bounding_box()
    page.mouse.move(box["x"] + 200, box["y"] + 200)
    page.mouse.down()
    page.mouse.move(box["x"] + 300, box["y"] + 220, steps=4)
    page.mouse.up()
    page.wait_for_timeout(500)
    turned = page.locator(STATES).evaluate(CAMERA)
    assert turned != pytest.approx(first, abs=0.1)
    press(page, "Train it")
    page.locator(STATES).get_by_text("stable (8)").wait_for()
    assert page.locator(STATES).evaluate(CAMERA) == pytest.approx(turned, abs=0.05)
    page.wait_for_selector(".st-key-inspect-network input[value$='accuracy 100.00%']")

    rc.train("tomita2", steps=200, backend="numpy", seed=0).save(tmp_path / "run.npz")
    page.locator("input[type=file]").set_input_files(tmp_path / "run.npz")
    page.locator(STATES).get_by_text("stable (8)").wait_for(state="detached")
    for label, chart in [
        ("Poke it", "poke"),
        ("Units and gates", "maps"),
        ("Which unit", "unit"),
        ("Gradients and memory", "lag"),
        ("Eigenvalues and chaos", "lyapunov"),
        ("The machine inside", "machine"),
    ]:
        press(page, label)
        drawn(page, chart)
    page.wait_for_url("**/inspect?look=machine")


def test_a_pt_file_and_its_sequences_open_and_outlast_a_reload(page, tmp_path):
    def upload(label, file):
        box = page.locator(".stFileUploader").filter(has_text=label)
        box.locator("input[type=file]").set_input_files(file)

    def choose(label, option):
        page.wait_for_selector(".stApp[data-test-script-state=notRunning]")
        page.locator(".stSelectbox").filter(has_text=label).locator("input").click()
        page.get_by_role("option").filter(has_text=option).click()

    page.goto("/inspect?look=units")
    upload("Open weights", Path(__file__).parents[1] / "files" / "pytorch" / "old.pt")
    page.get_by_text("Initial state: zeros (assumed)").wait_for()
    choose("Drive it with", "My own sequences")
    np.save(tmp_path / "x.npy", np.random.default_rng(0).normal(size=(100, 200, 2)))
    upload("Sequences", tmp_path / "x.npy")
    page.get_by_text("Do the sequences come first").wait_for()
    choose("Your answer", "100 sequences of 200 steps")
    page.get_by_text("Sequences 1 to 20 of 100 are shown").wait_for()
    page.reload()
    page.get_by_text("Driven by your 100 sequences of 200 steps").wait_for()
    page.get_by_test_id("stNumberInputStepUp").click()
    page.get_by_text("Sequences 21 to 40 of 100 are shown").wait_for()
    drawn(page, "maps")


def test_the_server_lets_go_of_files_that_no_upload_box_shows(page, tmp_path):
    def comes_to_hold(size):
        """By Streamlit's own count, which it renews every few seconds."""
        for _ in range(60):
            metrics = page.request.get("/_stcore/metrics?families=cache_memory_bytes").text()
            if (held := sum(map(int, re.findall(r"UploadedFileManager.* (\d+)", metrics)))) == size:
                return
            page.wait_for_timeout(500)
        pytest.fail(f"The server holds {held} bytes of uploads, not {size}")

    def open_page(name, showing):
        page.get_by_role("link", name=name).click()
        page.get_by_text(showing).wait_for()
        page.wait_for_selector(".stApp[data-test-script-state=notRunning]")

    page.goto("/inspect?look=units")
    for units in (2, 3):
        open_page("Experiments", "One run proves little")  # which empties the box
        open_page("Inspect", "Open weights or a saved run")
        rc.formats.save_layer(rc.nn.GRU(2, units, seed=0), file := tmp_path / f"{units}.npz")
        page.locator("input[type=file]").set_input_files(file)
        page.wait_for_selector(f".st-key-inspect-network input[value='{file.name}']")
        comes_to_hold(file.stat().st_size)

    press(page, "Remove my files")
    page.locator(".stFileUploader").get_by_text(file.name).wait_for(state="detached")
    comes_to_hold(0)


def test_an_edited_input_outlasts_another_view_a_reload_and_back_until_it_is_undone(page):
    def shows_the_edit():
        page.get_by_text("There is no right answer for this input").wait_for()
        page.get_by_test_id("glide-cell-1-0").filter(has_text="7.5").wait_for(state="attached")

    page.set_viewport_size({"width": 1280, "height": 800})
    page.goto("/inspect?look=poke")
    drawn(page, "poke")
    table = page.locator(".stDataFrame .dvn-scroller")
    assert table.evaluate("table => table.scrollWidth <= table.clientWidth")  # bit 3 is in view
    table.dblclick(position={"x": 80, "y": 48}, delay=50)
    page.locator(".gdg-input").fill("7.5")
    page.keyboard.press("Enter")
    shows_the_edit()
    press(page, "Units and gates")
    drawn(page, "maps")
    press(page, "Poke it")
    shows_the_edit()
    page.reload()
    shows_the_edit()
    page.get_by_role("link", name="Experiments").click()
    page.get_by_text("One run proves little").wait_for()
    page.go_back()
    shows_the_edit()
    press(page, "Undo all")
    page.get_by_text("Nothing has changed yet").wait_for()


def test_one_press_of_back_returns_to_a_teachers_link_as_it_was(page):
    link = "/?task=sine&steps=50&fix=task&hide=lr"
    page.goto(link)
    page.wait_for_selector(".st-key-play button")
    for _ in range(2):  # the second time, Inspect is quick enough to outrun the address bar
        page.get_by_role("link", name="Inspect").first.click()
        press(page, "Units and gates")
        press(page, "Saturation")
        drawn(page, "saturation")
        page.go_back()
        page.wait_for_selector(".st-key-play button")
        assert page.url.endswith(link)
    page.get_by_role("link", name="Lessons").click()
    page.wait_for_url("**/lessons")
    page.reload()
    page.get_by_role("link", name="Train", exact=True).click()
    page.wait_for_url(lambda url: url.endswith(link))
