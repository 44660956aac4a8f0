// Streamlit calls the default export again with each new figure. The chart element stays, and
// Plotly.react changes only what differs.

function loadPlotly(url) {
  window.rnnLabPlotly ??= new Promise((resolve, reject) => {
    const script = Object.assign(document.createElement("script"), { src: url });
    script.onload = () => resolve(window.Plotly);
    script.onerror = () => {
      window.rnnLabPlotly = undefined;
      reject(new Error(`Could not load ${url}`));
    };
    document.head.append(script);
  });
  return window.rnnLabPlotly;
}

// An opaque mix of two CSS colours, since WebGL draws translucent ones badly.
function blend(front, back, share) {
  const pixel = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  for (const [fillStyle, globalAlpha] of [[back, 1], [front, share]]) {
    Object.assign(pixel, { fillStyle, globalAlpha }).fillRect(0, 0, 1, 1);
  }
  return `rgb(${pixel.getImageData(0, 0, 1, 1).data.slice(0, 3).join(",")})`;
}

class Chart {
  constructor(parent) {
    this.element = Object.assign(document.createElement("div"), { className: "rnn-lab-chart" });
    this.element.setAttribute("role", "figure");
    parent.append(this.element);

    // A redraw during a drag would snatch the camera from the student's hand.
    this.listeners = new AbortController();
    const options = { capture: true, signal: this.listeners.signal };
    this.element.addEventListener("pointerdown", () => (this.held = true), options);
    for (const event of ["pointerup", "pointercancel"]) {
      window.addEventListener(event, () => this.release(), options);
    }
    this.resizes = new ResizeObserver(() => {
      if (this.element.layout && this.element.offsetWidth) this.Plotly.Plots.resize(this.element);
    });
    this.resizes.observe(this.element);
  }

  release() {
    if (!this.held) return;
    this.held = false;
    setTimeout(() => this.drawNewest()); // after Plotly has seen the release too
  }

  show(data) {
    this.element.style.height = data.height;
    this.element.setAttribute("aria-label", data.alt);
    const style = getComputedStyle(this.element);
    const [text, font, page] = ["text-color", "font", "background-color"].map((name) =>
      style.getPropertyValue(`--st-${name}`).trim(),
    );
    const json = data.figure
      .replaceAll(`color":"${data.ink}"`, `color":"${text}"`)
      .replaceAll(`color":"${data.grid}"`, `color":"${blend(text, page, 0.14)}"`);
    this.newest = { json, font, page, view: data.view, library: data.library };
    this.drawNewest();
  }

  // Figures that arrive while the browser is busy are dropped, so the chart never lags behind.
  async drawNewest() {
    if (this.drawing) return;
    this.drawing = true;
    try {
      this.Plotly ??= await loadPlotly(this.newest.library);
      await new Promise(requestAnimationFrame);
      while (!this.held && !this.closed && this.isStale()) await this.draw(this.newest);
    } finally {
      this.drawing = false;
    }
  }

  isStale() {
    return this.newest.json !== this.drawn?.json || this.newest.view !== this.drawn.view;
  }

  async draw(update) {
    const { data, layout } = JSON.parse(update.json);
    // The scene's own camera is the only one that is current after every kind of drag and zoom.
    this.camera = this.element._fullLayout?.scene?._scene?.getCamera() ?? this.camera;
    if (layout.scene && this.camera) layout.scene.camera = this.camera;
    Object.assign(layout, {
      uirevision: `view ${update.view}`,
      paper_bgcolor: update.page,
      plot_bgcolor: update.page,
      font: { ...layout.font, family: update.font },
      modebar: { orientation: "v" },
    });
    this.drawn = update;
    await this.Plotly.react(this.element, data, layout, {
      displaylogo: false,
      showTips: false,
      plotGlPixelRatio: window.devicePixelRatio,
      modeBarButtons: [["toImage", ...(layout.scene ? [] : ["resetScale2d"])]],
    });
    this.element.dataset.frames = Number(this.element.dataset.frames ?? 0) + 1;
  }

  close() {
    this.closed = true;
    this.listeners.abort();
    this.resizes.disconnect();
    this.Plotly?.purge(this.element); // browsers allow only a few WebGL contexts
    this.element.remove();
  }
}

export default function ({ data, parentElement }) {
  const chart = (parentElement.rnnLabChart ??= new Chart(parentElement));
  chart.show(data);
  return () => {
    chart.close();
    delete parentElement.rnnLabChart;
  };
}
