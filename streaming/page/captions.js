// Renders a room's lines. Committed words never move on screen, because a visible line only grows.

import { createElement, formatTime, getElement } from "./dom.js";
import { isAboveViewport, restoreScrollPosition, scrollToLatest } from "./scroll.js";

const [lineList, announcer] = ["lines", "announcer"].map(getElement);
const FADE_TIMEOUT_MS = 8000; // an overlay fades out after this long without an update
const TURN_GAP_S = 60; // lines that start this far apart repeat the speaker's name
const COMPLETE_SENTENCES = /^.*(?:[.!?…؟।]\s|[。！？])/su;
const MAX_ANNOUNCEMENTS = 20;

/** The list of captions in one language. Creating one clears the list. */
export class Captions {
  #language;
  #roomLanguages;
  #linesById = new Map();
  #huesBySpeaker = new Map();
  #dirtyLines = new Set(); // changed since the last layout update
  #heightLockedNodes = new Set(); // they have a min-height, so that the lines below them do not move up
  #fadeTimer;
  #joinRevision;

  /** Lines that are open or newer than `joinRevision` are live. The others are history, and not announced. */
  constructor(language, roomLanguages, joinRevision) {
    [this.#language, this.#roomLanguages, this.#joinRevision] = [language, roomLanguages, joinRevision];
    lineList.replaceChildren();
    scrollToLatest();
    lineList.dir = getTextDirection(language);
    announcer.lang = language.code;
    getElement("empty").hidden = false;
  }

  /** Adds or updates the line that the `line` message `message` describes. */
  renderLine(message) {
    const line = this.#linesById.get(message.id) ?? this.#addLine(message);
    const { node, text, original } = line;
    text.renderText(message.runs ?? [[message.text]], message.pending);
    original?.renderText([[message.original]], message.original_pending);
    node.hidden = !(message.text || message.pending || message.original || message.original_pending);
    node.classList.toggle("worded", Boolean(message.text || message.fault));
    node.classList.toggle("open", !message.closed);
    node.classList.toggle("fault", Boolean(message.fault));
    if (!node.hidden) getElement("empty").hidden = true;
    if (line.isLive) this.#announceSentences(line, message);
    if (!this.#dirtyLines.size) requestAnimationFrame(() => this.#updateLayout());
    this.#dirtyLines.add(line);
  }

  /** Inserts an empty line for a `line` message into the list, in id order, and returns its state. */
  #addLine({ id, speaker, source, start_s: startS, closed, revision }) {
    const hues = this.#huesBySpeaker;
    if (!hues.has(speaker)) hues.set(speaker, (215 + 137 * hues.size) % 360); // golden-angle steps
    const text = new CaptionParagraph("text", this.#language);
    const sourceLanguage = this.#roomLanguages.find(({ code }) => code === source);
    const original = sourceLanguage === this.#language ? null : new CaptionParagraph("original", sourceLanguage);
    const time = createElement("time", {}, formatTime(startS));
    const heading = createElement("h2", {}, createElement("bdi", {}, speaker), " ", time);
    const node = createElement("article", { className: "line" }, heading, text.node, original?.node ?? "");
    node.style.setProperty("--hue", hues.get(speaker));
    const isLive = !closed || revision > this.#joinRevision;
    const line = (node.line = { id, speaker, startS, node, text, original, isLive, announcedLength: 0 });
    this.#linesById.set(id, line);

    let previous = lineList.lastElementChild;
    while (previous && previous.line.id > id) previous = previous.previousElementSibling;
    lineList.insertBefore(node, previous ? previous.nextSibling : lineList.firstChild);
    return line;
  }

  /** Updates headings, heights, the scroll position and the fade timer, at most once per animation frame. */
  #updateLayout() {
    const lines = [...this.#dirtyLines].filter(({ node }) => node.isConnected);
    this.#dirtyLines.clear();
    for (const { node } of lines) [node, node.nextElementSibling].filter(Boolean).forEach(hideRepeatedHeading);
    const liveLines = lines.filter((line) => line.isLive && !document.documentElement.matches(".overlay"));
    const heights = liveLines.map(({ node }) => node.getBoundingClientRect().height);
    liveLines.forEach(({ node }, index) => (node.style.minHeight = `${heights[index]}px`));
    liveLines.forEach(({ node }) => this.#heightLockedNodes.add(node));
    const isUnlockable = (node) => !node.matches(".open") && isAboveViewport(node);
    for (const node of [...this.#heightLockedNodes].filter(isUnlockable)) {
      node.style.minHeight = "";
      this.#heightLockedNodes.delete(node);
    }
    lineList.classList.toggle("crowded", lineList.querySelectorAll(".open.worded").length > 1);
    restoreScrollPosition();
    lineList.classList.remove("stale");
    clearTimeout(this.#fadeTimer);
    this.#fadeTimer = setTimeout(() => lineList.classList.add("stale"), FADE_TIMEOUT_MS);
  }

  /** Appends the newly completed sentences of `line` to the live region, so a screen reader says each once. */
  #announceSentences(line, { text, closed }) {
    const newText = text.slice(line.announcedLength);
    const sentences = closed ? newText : (newText.match(COMPLETE_SENTENCES)?.[0] ?? "");
    if (!sentences.trim()) return;
    const prefix = announcer.speaker === line.speaker ? "" : `${line.speaker}:`;
    announcer.append(createElement("p", {}, `${prefix} ${sentences.trim()}`.trim()));
    if (announcer.children.length > MAX_ANNOUNCEMENTS) announcer.firstChild.remove();
    announcer.speaker = line.speaker;
    line.announcedLength += sentences.length;
  }
}

/** A line's committed and pending text in one language. */
class CaptionParagraph {
  #committed = createElement("span", { className: "committed" });
  #pending = createElement("span", { className: "pending", ariaHidden: true });
  #renderedJson = "";

  constructor(className, language) {
    const properties = { className, lang: language.code, dir: getTextDirection(language) };
    this.node = createElement("p", properties, this.#committed, this.#pending);
  }

  /** Shows the committed `runs`, which are [text, isDoubtful] pairs, followed by the text `pending`. */
  renderText(runs, pending) {
    this.#pending.textContent = pending;
    const json = JSON.stringify(runs);
    if (json === this.#renderedJson) return;
    this.#renderedJson = json;
    const renderRun = ([text, isDoubtful]) =>
      isDoubtful ? createElement("span", { className: "doubtful" }, text) : text;
    this.#committed.replaceChildren(...runs.map(renderRun));
  }
}

/** Hides the heading of the line `node` if it continues the turn of the previous visible line. */
function hideRepeatedHeading(node) {
  let previous = node.previousElementSibling;
  while (previous?.hidden) previous = previous.previousElementSibling;
  const isSameTurn =
    previous?.line.speaker === node.line.speaker && node.line.startS - previous.line.startS < TURN_GAP_S;
  node.classList.toggle("continued", isSameTurn);
}

const getTextDirection = (language) => (language.rtl ? "rtl" : "ltr");
