// The controls that change how the program is shown.

import { OVERLAYS } from "../drawing/overlays.js";
import { camera, canvas } from "./canvas.js";
import { find, html } from "./dom.js";
import { foldAll } from "./pointer.js";
import { state, update, watch } from "./state.js";

function setTheme(isDark) {
  document.documentElement.dataset.theme = isDark ? "dark" : "light";
}

export function startToolbar() {
  const overlay = find("overlay");
  overlay.append(...Object.entries(OVERLAYS).map(([value, { title }]) => html("option", { value }, title)));
  overlay.onchange = () => update({ overlayName: overlay.value });
  watch(["overlayName"], () => (overlay.value = state.overlayName));

  find("collapse").onclick = () => foldAll(false);
  find("expand").onclick = () => foldAll(true);
  find("access").onclick = () => {
    update({ hidesAccessNodes: !state.hidesAccessNodes });
    find("access").setAttribute("aria-pressed", state.hidesAccessNodes);
  };
  find("zoom-in").onclick = () => camera.zoom(1.25);
  find("zoom-out").onclick = () => camera.zoom(0.8);
  find("fit").onclick = () => canvas.fitAll();

  const system = matchMedia("(prefers-color-scheme: dark)");
  system.onchange = () => setTheme(system.matches);
  setTheme(system.matches);
  find("theme").onclick = () => setTheme(document.documentElement.dataset.theme !== "dark");
}
