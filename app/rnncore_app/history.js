// Streamlit adds a step to the browser's history whenever a page writes its URL, so that Back
// would have to be pressed once for each control that was moved. Here only a link adds a step.
if (!window.rnnLabHistory) {
  window.rnnLabHistory = true;
  let followingLink = false;
  addEventListener("click", (event) => {
    followingLink = Boolean(event.target.closest?.("a[href]"));
    setTimeout(() => { followingLink = false; });
  }, { capture: true });

  const addStep = history.pushState.bind(history);
  history.pushState = (state, title, url) => {
    const samePage = new URL(url, location.href).pathname === location.pathname;
    if (samePage && !followingLink) return history.replaceState(state, title, url);
    addStep(state, title, url);
    // Streamlit would stay where it was scrolled to, and open the next lesson at its foot.
    document.querySelector(".stMain")?.scrollTo(0, 0);
  };
}
