// DOM and formatting helpers. Text is always inserted as text nodes, never as markup, to prevent injection.

export const getElement = (id) => document.getElementById(id);

/** Returns a new `tag` element with the DOM `properties` and the `children`, which are nodes or strings. */
export function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/** Shows `message` in the element `id`, or hides that element if `message` is empty. */
export function setMessage(id, message = "") {
  const element = getElement(id);
  if (element.textContent !== message) element.textContent = message;
  element.hidden = !message;
}

/** Returns an <option> for a language, labeled with its English name and, if it differs, its autonym. */
export function createLanguageOption({ code, name, autonym }) {
  return new Option(autonym.toLowerCase() === name.toLowerCase() ? name : `${name} · ${autonym}`, code);
}

/** Returns the first of `preferredCodes`, or else of the browser's languages, that is one of `languages`. */
export function choosePreferredLanguage(languages, ...preferredCodes) {
  const codes = languages.map((language) => language.code);
  const getBaseLanguage = (tag) => tag.split("-")[0].replace("nb", "no");
  const usesAlternateScript = (tag) => /^zh-(Hant|TW|HK|MO)|^sr-Latn/.test(tag);
  const findMatchingCode = (tag) => {
    const matches = codes.filter((code) => getBaseLanguage(code) === getBaseLanguage(tag));
    return matches.findLast((code) => usesAlternateScript(code) === usesAlternateScript(tag)) ?? matches[0];
  };
  const candidates = [...preferredCodes, ...navigator.languages.map(findMatchingCode)];
  return candidates.find((code) => codes.includes(code)) ?? codes[0];
}

/** Returns a link, labeled `text`, that saves `blob` as `filename`. */
export function createDownloadLink(blob, filename, text = filename) {
  return createElement("a", { href: URL.createObjectURL(blob), download: filename }, text);
}

/** Returns `timeS`, rounded down to whole seconds, as M:SS or H:MM:SS. */
export function formatTime(timeS) {
  const [hours, minutes, seconds] = [timeS / 3600, (timeS / 60) % 60, timeS % 60].map(Math.floor);
  const padNumber = (number) => String(number).padStart(2, "0");
  return `${hours ? `${hours}:${padNumber(minutes)}` : minutes}:${padNumber(seconds)}`;
}
