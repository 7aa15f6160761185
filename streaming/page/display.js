// The appearance of the captions, from the viewer's settings or from an overlay's query string.

import { getElement } from "./dom.js";
import { applyTheme, loadSetting, saveSetting } from "./settings.js";

const root = document.documentElement;
const CHECKBOX_NAMES = ["original", "guesses", "doubts"];

/** Applies the saved display settings, and saves and applies each change in the Display dialog. */
export function setUpDisplay() {
  const form = getElement("display").querySelector("form");
  const defaults = { size: innerWidth < 600 ? 22 : 28, theme: "", original: true, guesses: true, doubts: false };
  const settings = { ...defaults, ...loadSetting("display", {}) };
  const getValueProperty = (name) => (CHECKBOX_NAMES.includes(name) ? "checked" : "value");

  function applySettings() {
    root.style.setProperty("--size", `${settings.size}px`);
    for (const name of CHECKBOX_NAMES) document.body.classList.toggle(`with-${name}`, settings[name]);
    applyTheme(settings.theme);
    dispatchEvent(new Event("resize"));
  }

  for (const name in defaults) form.elements[name][getValueProperty(name)] = settings[name];
  form.oninput = ({ target }) => {
    settings[target.name] = target[getValueProperty(target.name)];
    saveSetting("display", settings);
    applySettings();
  };
  applySettings();
}

/** Switches to the overlay layout, with the `size` in pixels and the `rows` of the URLSearchParams `query`. */
export function setUpOverlay(query) {
  root.classList.add("overlay");
  root.style.setProperty("--size", `${Number(query.get("size")) || 44}px`);
  root.style.setProperty("--rows", Number(query.get("rows")) || 3);
}
