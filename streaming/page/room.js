// A meeting's page. The key in the URL fragment determines the role: viewer, speaker or host.

import { keepScreenOn } from "./keep-alive.js";
import { setUpDisplay, setUpOverlay } from "./display.js";
import { getElement, setMessage } from "./dom.js";
import { setUpManagement } from "./manage.js";
import { setUpMicrophone } from "./microphone.js";
import { setUpViewer } from "./viewer.js";
import { requestJson } from "./server.js";
import { applyTheme } from "./settings.js";
import { setUpSharing } from "./share.js";
import { setUpTranscript } from "./transcript.js";

const key = location.hash.slice(1);
const query = new URLSearchParams(location.search);
const RETRY_INTERVAL_MS = 3000;

/** Sets up the controls for which `room`, the server's description of the meeting, has keys. */
function setUpPage(room) {
  document.title = getElement("title").textContent = room.title;
  setUpTranscript(room, key);
  setUpViewer(room, query);
  if (!room.ended) keepScreenOn();
  if (query.has("overlay")) return;
  getElement("bar").hidden = false;
  setUpSharing(room, key);
  if (room.keys.speaker && !room.ended) setUpMicrophone(room);
  if (room.keys.host) setUpManagement(room, key);
  for (const button of document.querySelectorAll("[data-opens]")) {
    button.addEventListener("click", () => getElement(button.dataset.opens).showModal());
  }
}

/** Fetches the room and sets up the page. Retries after a transient error. */
function loadRoom() {
  requestJson("/v1/room", key).then(setUpPage, (error) => {
    setMessage("problem", error.message);
    if (error.isTransient) setTimeout(loadRoom, RETRY_INTERVAL_MS);
  });
}

// Ignore drops outside a file input, because the browser would navigate away to show the file.
document.ondragover = document.ondrop = (event) => event.target.type === "file";
addEventListener("hashchange", () => location.reload());
applyTheme();
if (query.has("overlay")) setUpOverlay(query);
else setUpDisplay();
loadRoom();
