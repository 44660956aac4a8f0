// One Plotly chart. Its element stays, and Plotly.react changes only what differs.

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

// Where a figure's JSON uses `hex` as a colour: in an attribute, a style or a colour scale.
function asColor(hex) {
  return new RegExp(`(?<=color":"|color:|\\d,")${hex}`, "g");
}

class Chart {
  constructor() {
    this.element = Object.assign(document.createElement("div"), { className: "rnn-lab-chart" });
    this.element.setAttribute("role", "figure");
    // Its own layout and layer, so that redrawing it leaves the rest of the page alone.
    Object.assign(this.element.style, { contain: "strict", willChange: "transform" });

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

  placed({ height, alt }) {
    this.element.style.height = height;
    this.element.setAttribute("aria-label", alt);
    const style = getComputedStyle(this.element);
    const [ink, font, page] = ["text-color", "font", "background-color"].map((name) =>
      style.getPropertyValue(`--st-${name}`).trim(),
    );
    this.theme = { ink, font, page, grid: blend(ink, page, 0.16) };
    this.drawNewest();
  }

  show(update, look) {
    this.newest = { ...update, look };
    return this.drawNewest();
  }

  release() {
    if (!this.held) return;
    this.held = false;
    setTimeout(() => this.drawNewest()); // after Plotly has seen the release too
  }

  async drawNewest() {
    if (this.drawing || !this.newest || !this.theme) return;
    this.drawing = true;
    try {
      this.Plotly ??= await loadPlotly(this.newest.look.library);
      while (!this.held && !this.closed && this.drawn !== this.signature()) await this.draw();
    } finally {
      this.drawing = false;
    }
  }

  signature() {
    return this.theme.ink + this.newest.view + this.newest.figure;
  }

  async draw() {
    this.drawn = this.signature();
    const { theme, newest } = this;
    const { data, layout } = JSON.parse(
      newest.figure
        .replace(asColor(newest.look.ink), theme.ink)
        .replace(asColor(newest.look.grid), theme.grid),
    );
    // The scene's own camera is the only one that is current after every kind of drag and zoom.
    this.camera = this.element._fullLayout?.scene?._scene?.getCamera() ?? this.camera;
    if (layout.scene && this.camera) layout.scene.camera = this.camera;
    Object.assign(layout, {
      uirevision: `view ${newest.view}`,
      paper_bgcolor: theme.page,
      plot_bgcolor: theme.page,
      font: { ...layout.font, family: theme.font },
    });
    await this.Plotly.react(this.element, data, layout, {
      displayModeBar: false,
      showTips: false,
      plotGlPixelRatio: window.devicePixelRatio,
    });
    this.element.dataset.frames = Number(this.element.dataset.frames ?? 0) + 1;
  }

  close() {
    this.closed = true;
    this.listeners.abort();
    this.resizes.disconnect();
    this.Plotly?.purge(this.element); // browsers allow only a few WebGL contexts
  }
}
