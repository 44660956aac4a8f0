// The component: a place, or a feed that fills places. Streamlit calls the default export again
// whenever its data or the theme changes. chart.js and fit.js are joined to this file.

class Words {
  frame = Object.assign(document.createElement("div"), { className: "rnn-lab-words" });

  placed({ height }) {
    Object.assign(this.frame.style, { minHeight: height, whiteSpace: "pre-line" });
  }

  show({ text }) {
    const parts = text.split("**").map((textContent, k) =>
      Object.assign(document.createElement(k % 2 ? "strong" : "span"), { textContent }),
    );
    this.frame.replaceChildren(...parts);
  }

  close() {}
}

// Places are kept by name, so it does not matter whether a place or its feed is mounted first.
function named(name, Kind) {
  const places = (window.rnnLabPlaces ??= new Map());
  if (!places.has(name)) places.set(name, new Kind());
  return places.get(name);
}

function mountPlace({ data, parentElement }) {
  const place = named(data.name, data.alt ? Chart : Words);
  if (place.frame.parentNode !== parentElement) parentElement.append(place.frame);
  place.placed(data);
  // Streamlit may unmount a component and mount it again at once. The place outlives that.
  return () =>
    setTimeout(() => {
      if (place.frame.isConnected || window.rnnLabPlaces.get(data.name) !== place) return;
      window.rnnLabPlaces.delete(data.name);
      place.close();
    }, 2000);
}

function mountFeed({ data, parentElement: feed, setTriggerValue }) {
  function askIn(milliseconds) {
    feed.timer = setTimeout(() => {
      feed.asked = performance.now();
      setTriggerValue("ready", true);
      askIn(3000); // in case that request is lost; the answer cancels this
    }, milliseconds);
  }
  clearTimeout(feed.timer);
  // Asking is timed before drawing, so that the server prepares one frame while this one is drawn.
  if (data.interval) askIn((feed.asked ?? 0) + data.interval - performance.now());
  setTimeout(() => {
    for (const [name, update] of Object.entries(data.updates)) {
      named(name, update.figure ? Chart : Words).show(update, data.look);
    }
  }, 1);
  return () => clearTimeout(feed.timer);
}

export default function (component) {
  return component.data.updates ? mountFeed(component) : mountPlace(component);
}
