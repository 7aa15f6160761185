// The Transcript dialog, which downloads a meeting's transcript.

import { createDownloadLink, createLanguageOption, getElement, setMessage } from "./dom.js";
import { sendRequest } from "./server.js";

/** Makes each format button download the transcript of `room`, authorized by `key`. */
export function setUpTranscript(room, key) {
  getElement("transcript-language").append(...room.languages.map(createLanguageOption));
  for (const button of document.querySelectorAll("[data-format]")) {
    button.onclick = async () => {
      const [lang, format] = [getElement("transcript-language").value, button.dataset.format];
      const options = new URLSearchParams({ lang, format, mark_doubtful: document.body.matches(".with-doubts") });
      setMessage("transcript-status", "Translating anything that nobody has read yet…");
      try {
        const response = await sendRequest(`/v1/room/transcript?${options}`, key);
        const filename = decodeURIComponent(response.headers.get("Content-Disposition").split("''")[1]);
        createDownloadLink(await response.blob(), filename).click();
        setMessage("transcript-status", `Saved as ${filename}`);
      } catch (error) {
        setMessage("transcript-status", error.message);
      }
    };
  }
}
