// The host's controls.

import { getElement, setMessage } from "./dom.js";
import { requestJson, sendRequest } from "./server.js";

const POLL_INTERVAL_MS = 4000;

/** Sets up the Manage dialog of `room`, and polls its status with the host's `key`. */
export function setUpManagement(room, key) {
  function renderStatus({ viewers, terms, problems, stored, ended }) {
    const viewedLanguages = room.languages.filter(({ code }) => viewers[code]);
    const counts = viewedLanguages.map(({ code, name }) => `${name} ${viewers[code]}`);
    setMessage("audience", `Reading now: ${counts.join(", ") || "nobody"}`);
    const termCount = `${terms} ${terms === 1 ? "term" : "terms"}`;
    setMessage("terms", terms ? `The glossary has ${termCount}. Replace it:` : "Add a glossary:");
    setMessage("storage", stored ? "The transcript is kept in the server’s data directory." :
      "The transcript is only in the server’s memory. Save it before you stop the server.");
    setMessage("host-problems", problems.join("\n"));
    getElement("end").disabled = ended;
  }

  /** Awaits `action()`, and shows its error in the dialog if it fails. */
  async function runAction(action) {
    setMessage("manage-problem");
    await action().catch((error) => setMessage("manage-problem", error.message));
  }

  const confirmEnd = () =>
    confirm(`End the meeting for everyone? Its transcript stays.\n\n${getElement("state").textContent}`);
  const confirmDelete = () => confirm("Delete the meeting and its transcript for good?");

  getElement("glossary").onchange = ({ target }) => runAction(async () => {
    const body = new FormData();
    body.set("glossary", target.files[0]);
    const clearInput = () => (target.value = "");
    renderStatus(await requestJson("/v1/room/glossary", key, { method: "PUT", body }).finally(clearInput));
  });
  getElement("end").onclick = () => confirmEnd() && runAction(async () => {
    renderStatus(await requestJson("/v1/room/end", key, { method: "POST" }));
    getElement("manage").close();
    getElement("transcript").showModal();
  });
  getElement("delete").onclick = () => confirmDelete() && runAction(async () => {
    await sendRequest("/v1/room", key, { method: "DELETE" });
    location.assign("/");
  });
  getElement("manage-button").hidden = false;
  renderStatus(room);
  // A failed poll is ignored, because the viewer's connection already reports outages.
  setInterval(() => requestJson("/v1/room", key).then(renderStatus, () => {}), POLL_INTERVAL_MS);
}
