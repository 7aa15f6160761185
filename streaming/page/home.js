// The home page, on which a host signs in, creates meetings and sees earlier ones.

import { choosePreferredLanguage, createElement, createLanguageOption, getElement, setMessage } from "./dom.js";
import { setUpFiles } from "./files.js";
import { requestJson } from "./server.js";
import { applyTheme, loadSetting, saveSetting } from "./settings.js";

const MAX_LISTED_MEETINGS = 20;

/** Shows the page if the server accepts `token`, and otherwise the sign-in form or the error. */
async function signIn(token) {
  try {
    const { languages } = await requestJson("/v1/languages", token);
    saveSetting("token", token);
    setMessage("problem");
    [getElement("sign-in").hidden, getElement("signed-in").hidden] = [true, false];
    setUpMeetingForm(languages, token);
    setUpFiles(languages, token);
    await listMeetings();
  } catch (error) {
    getElement("sign-in").hidden = error.code !== "unauthorised";
    if (token || error.code !== "unauthorised") setMessage("problem", error.message);
  }
}

/** Sets up the form that creates a meeting from a selection of `languages`, and then opens it. */
function setUpMeetingForm(languages, token) {
  const [form, menu] = [getElement("create"), getElement("add-language")];
  const initialCodes = loadSetting("languages", [choosePreferredLanguage(languages)]);
  const selection = new Set(initialCodes.flatMap((code) => languages.filter((language) => language.code === code)));

  /** Returns a list item whose button removes `language` from the selection. */
  function createChip(language) {
    const properties = { type: "button", ariaLabel: `Remove ${language.name}` };
    const button = createElement("button", properties, `${language.name} ×`);
    button.onclick = () => {
      selection.delete(language);
      renderSelection();
      menu.focus();
    };
    return createElement("li", {}, button);
  }

  function renderSelection() {
    const others = languages.filter((language) => !selection.has(language));
    menu.replaceChildren(new Option("Choose another…", ""), ...others.map(createLanguageOption));
    getElement("chosen").replaceChildren(...[...selection].map(createChip));
  }

  // Not bound to the menu's change event, which fires for every option that the arrow keys pass.
  function addSelectedLanguage() {
    if (menu.value) selection.add(languages.find((language) => language.code === menu.value));
    renderSelection();
  }

  getElement("add").onclick = addSelectedLanguage;
  form.onsubmit = async (event) => {
    event.preventDefault();
    addSelectedLanguage();
    const [body, codes] = [new FormData(form), [...selection].map((language) => language.code)];
    body.set("languages", codes.join());
    try {
      const { keys } = await requestJson("/v1/rooms", token, { method: "POST", body });
      saveSetting("languages", codes);
      saveSetting("meetings", [{ key: keys.host, created: Date.now() }, ...loadSetting("meetings", [])]);
      location.assign(`/room#${keys.host}`);
    } catch (error) {
      setMessage("create-problem", error.message);
    }
  };
  renderSelection();
}

/** Lists the latest meetings that this browser created and that the server still has. */
async function listMeetings() {
  const meetings = loadSetting("meetings", []).slice(0, MAX_LISTED_MEETINGS);
  const rooms = await Promise.all(meetings.map(({ key }) => requestJson("/v1/room", key).catch(() => null)));
  const items = meetings.flatMap(({ key, created }, index) => {
    if (!rooms[index]) return [];
    const date = new Date(created).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
    const link = createElement("a", { href: `/room#${key}`, dir: "auto" }, rooms[index].title);
    const status = rooms[index].ended ? `${date}, ended` : date;
    return createElement("li", {}, link, createElement("span", { className: "quiet" }, status));
  });
  getElement("meetings").replaceChildren(...items);
  getElement("earlier").hidden = !items.length;
}

/** Signs in with the token in the URL fragment, or else with the saved one. */
function signInFromUrl() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  history.replaceState(null, "", "/"); // so that a shared screen does not show the token
  signIn(token ?? loadSetting("token", ""));
}

getElement("sign-in").onsubmit = (event) => {
  event.preventDefault();
  signIn(event.target.elements.token.value.trim());
};
addEventListener("hashchange", signInFromUrl);
applyTheme();
signInFromUrl();
