// Settings in localStorage, which may be unavailable, as in a private window.

const darkSchemeQuery = matchMedia("(prefers-color-scheme: dark)");

/** Returns the saved value of the setting `name`, or `fallback` if there is none. */
export function loadSetting(name, fallback) {
  try {
    return JSON.parse(localStorage.getItem(`st.${name}`)) ?? fallback;
  } catch {
    return fallback;
  }
}

/** Saves `value` as JSON under the setting `name`, if storage is available. */
export function saveSetting(name, value) {
  try {
    localStorage.setItem(`st.${name}`, JSON.stringify(value));
  } catch {
    // The setting then lasts only until the page closes.
  }
}

/** Applies `theme`, which is "light", "dark", or empty for the device's color scheme. */
export function applyTheme(theme = loadSetting("display", {}).theme) {
  document.documentElement.classList.toggle("dark", theme ? theme === "dark" : darkSchemeQuery.matches);
}

darkSchemeQuery.addEventListener("change", () => applyTheme());
