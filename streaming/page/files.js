// Uploads a file that is chosen or dropped on the home page, and offers its subtitles for download.

import { createDownloadLink, createElement, createLanguageOption, formatTime, getElement, setMessage } from "./dom.js";
import { requestJson } from "./server.js";

const MAX_BYTES = 1e9;

/** Sets up the upload form for `languages`. `token` is the server's access token. */
export function setUpFiles(languages, token) {
  const [input, dropZone] = [getElement("file"), getElement("drop")];
  getElement("file-source").append(...languages.filter((language) => language.recognised).map(createLanguageOption));
  getElement("file-target").append(...languages.map(createLanguageOption));

  /** Subtitles `file` with a progress bar and a Cancel button, unless an upload is in progress. */
  async function handleFile(file) {
    if (!file || input.disabled) return;
    input.disabled = true;
    for (const id of ["file-problem", "file-gaps", "file-track", "file-result"]) setMessage(id);
    const controller = new AbortController();
    const cancelButton = createElement("button", { onclick: () => controller.abort() }, "Cancel");
    const progressBar = createElement("progress");
    getElement("file-status").replaceChildren(`Subtitling ${file.name}… `, progressBar, " ", cancelButton);
    try {
      await requestSubtitles(file, languages, token, controller.signal);
    } catch (error) {
      getElement("file-status").replaceChildren();
      if (!controller.signal.aborted) setMessage("file-problem", error.message);
    }
    [input.disabled, input.value] = [false, ""];
  }

  input.onchange = () => handleFile(input.files[0]);
  // Accept drops anywhere, because the browser would otherwise navigate away to play the file.
  document.ondragover = document.ondragleave = document.ondrop = (event) => {
    if (event.target.name === "glossary") return;
    event.preventDefault();
    dropZone.classList.toggle("over", event.type === "dragover");
    if (event.type === "drop") handleFile(event.dataTransfer.files[0]);
  };
}

/** Uploads `file` with the form's options, and shows the result. The AbortSignal `signal` cancels it. */
async function requestSubtitles(file, languages, token, signal) {
  if (file.size >= MAX_BYTES) throw new Error(`${file.name} has over 1 GB: use \`st translate\` for it.`);
  const [source, target, format] = ["file-source", "file-target", "file-format"].map((id) => getElement(id));
  const body = new FormData();
  const fields = { file, language: source.value, target: target.value, response_format: format.value };
  for (const [name, value] of Object.entries(fields)) body.set(name, value);
  body.set("allow_partial", "true");
  const [language, extension] = [target.value, format.selectedOptions[0].text];
  const result = await requestJson("/v1/audio/translations", token, { method: "POST", body, signal });
  const { text, gaps, audio_track: track } = result;
  if (!text.replace("WEBVTT", "").trim()) throw new Error(`No speech was found in ${file.name}.`);
  const name = `${file.name.replace(/\.[^.]*$/, "")}.${language}${gaps.length ? ".partial" : ""}.${extension}`;
  getElement("file-status").replaceChildren(createDownloadLink(new Blob([text]), name, `Download ${name}`));
  setMessage("file-result", text);
  if (track) setMessage("file-track", describeTrack(track, languages));
  if (gaps.length) showGaps(gaps);
}

/** Returns the note that tells the user which audio track of the file was subtitled. */
function describeTrack({ index, language, count }, languages) {
  const name = languages.find(({ code }) => code === language)?.name;
  const track = `audio track ${index + 1} of ${count}${name ? ` (${name})` : ""}`;
  return `These subtitles are from ${track}. For a track in another language, set “Spoken in”.`;
}

/** Lists `gaps`, the time ranges that have no subtitles, in an alert. */
function showGaps(gaps) {
  const items = gaps.map((gap) => createElement("li", {}, describeGap(gap)));
  getElement("file-gaps").replaceChildren("The subtitles are incomplete.", createElement("ul", {}, ...items));
  getElement("file-gaps").hidden = false;
}

/** Returns a gap's time range and cause as a sentence. */
function describeGap({ start_s: startS, end_s: endS, code }) {
  const start = formatTime(startS);
  if (endS === null) return `From ${start} on: the file is truncated or damaged.`;
  const range = endS > startS ? `${start} to ${formatTime(Math.ceil(endS))}` : `At ${start}`;
  return `${range}: ${code === "bad_audio" ? "the file is damaged" : "the speech could not be translated"}.`;
}
