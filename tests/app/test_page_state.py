"""One rule for every page: whatever is chosen there is still chosen on coming back."""

import pytest
from pages import all_trained, opened, ran, reloaded, shelf_of, turn_to

import rnncore as rc

pytestmark = pytest.mark.slow

PAGES = [
    ("train", {"task": "sine"}),
    ("shelf", {}),
    ("inspect", {"look": "states"}),
    ("inspect", {"look": "poke"}),
    ("inspect", {"look": "units", "part": "tracking"}),
    ("inspect", {"look": "units", "part": "span"}),
    ("inspect", {"look": "gradients", "part": "lag"}),
    ("inspect", {"look": "gradients", "part": "dependence"}),
    ("experiments", {}),
    ("lessons", {"lesson": "cube"}),
    ("step", {}),
    ("compare", {"compare": "Classic mistakes"}),
]
# These would take the other widgets out of view, or are commands rather than choices.
LEFT_ALONE = {"inspect-look", "inspect-units-part", "inspect-gradients-part", "inspect-example"}
KINDS = "selectbox radio button_group select_slider multiselect slider number_input"
KINDS += " toggle checkbox text_input text_area"


def widgets(app):
    return {w.key or w.label: w for kind in KINDS.split() for w in app.get(kind)}


def chosen(app):
    return [(widget.label, widget.value) for widget in widgets(app).values()]


def change(widget):
    """Give a widget some other value, unless it is a choice of one option."""
    value = widget.value
    if widget.type in ("toggle", "checkbox"):
        return widget.set_value(not value)
    if widget.type in ("text_input", "text_area"):
        return widget.set_value((value or "") + "1")
    if widget.type == "multiselect":
        return widget.set_value(value[:-1] if len(value) > 1 else widget.options[-1:])
    if widget.type == "slider" and isinstance(value, tuple):
        return widget.set_value((0, value[1]))
    if widget.type in ("slider", "number_input"):
        step = type(value)(widget.step)
        return widget.set_value(value - step if value + step > widget.max else value + step)
    return None


def changed(app, widget):
    """Options are picked by their labels, as in a browser: AppTest does not know their values."""
    if change(widget):
        return ran(app)
    states = app._tree.get_widget_states()
    state = next(state for state in states.widgets if state.id == widget.id)
    is_one = widget.type in ("selectbox", "radio")
    shown = [state.string_value] if is_one else list(state.string_array_value.data)
    other = [*shown, *(label for label in widget.options if label not in shown)][-1]
    if is_one:
        state.string_value = other
    else:
        state.string_array_value.data[:] = [other]
    assert not app._run(states).exception
    return app


@pytest.mark.parametrize(
    ("page", "link"), PAGES, ids=lambda x: x if isinstance(x, str) else "-".join(x.values())
)
def test_every_choice_outlasts_a_reload_another_page_and_another_view(page, link):
    app = opened("guide")
    for task in ("flipflop", "parity"):
        shelf_of(app).add(rc.train(task, hidden_size=4, steps=3, backend="numpy", seed=0), "Train")
    usual, seen = chosen(turn_to(app, page, **link)), set(LEFT_ALONE)
    while waiting := [(name, w) for name, w in widgets(app).items() if name not in seen]:
        name, widget = waiting[0]
        seen.add(name)
        if not widget.disabled:
            changed(app, widget)
    wanted, url = chosen(all_trained(app)), dict(app.query_params)
    assert wanted != usual

    assert chosen(reloaded(app, page)) == wanted
    assert chosen(turn_to(turn_to(app, "guide"), page, **url)) == wanted  # Back
    if page != "lessons":  # whose link in the menu leads to the list
        app = reloaded(turn_to(app, "guide"), "guide")
        assert chosen(turn_to(app, page)) == wanted
    if page == "inspect":
        assert chosen(turn_to(turn_to(app, page, look="machine"), page, **url)) == wanted
