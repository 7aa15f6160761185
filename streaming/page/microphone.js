// The speaker's controls.

import { TAB_DEVICE, getUnsupportedReason, startCapture } from "./capture.js";
import { choosePreferredLanguage, createLanguageOption, getElement, setMessage } from "./dom.js";
import { AudioSender } from "./sender.js";
import { loadSetting, saveSetting } from "./settings.js";

const [form, talkButton, nameInput, sourceMenu, deviceMenu, levelMeter] =
  ["microphone", "talk", "name", "source", "device", "level"].map(getElement);
const showProblem = (message) => setMessage("microphone-problem", message);
const MAX_SILENT_FRAMES = 80, MAX_SILENT_PEAK = 8; // 8 s below −72 dB
const NO_SOUND_MESSAGE = "No sound is arriving. Check that the microphone is the right one, and not muted.";
const BUTTON_LABELS = {
  off: "Start speaking",
  starting: "Starting…",
  on: "Stop",
  finishing: "Finishing…",
  stalled: "Discard unsent sound", // stopped while disconnected
};

let session = null; // the active SpeakerSession

/** Shows the speaker's form for `room`, or the reason why this browser cannot capture audio. */
export function setUpMicrophone(room) {
  const languages = room.languages.filter((language) => language.recognised);
  sourceMenu.append(...languages.map(createLanguageOption));
  sourceMenu.value = choosePreferredLanguage(languages, loadSetting("source"));
  nameInput.value = loadSetting("name", "");
  form.hidden = false;
  if (getUnsupportedReason()) {
    showProblem(getUnsupportedReason());
    form.querySelector(".row").hidden = true;
    return;
  }
  refreshDeviceMenu();
  navigator.mediaDevices.ondevicechange = refreshDeviceMenu;
  addEventListener("beforeunload", (event) => session && event.preventDefault());
  addEventListener("pagehide", () => session?.endImmediately());

  form.onsubmit = async (event) => {
    event.preventDefault();
    if (session) return session.stop();
    for (const field of [nameInput, sourceMenu, deviceMenu]) saveSetting(field.id, field.value);
    showProblem();
    renderState("starting");
    try {
      session = await new SpeakerSession().start(room);
      refreshDeviceMenu(); // devices have labels only after permission is granted
    } catch (error) {
      showProblem(error.message);
      renderState("off");
    }
  };
}

/** Aborts any active session and hides the form, when the meeting has ended or become unavailable. */
export function closeMicrophone() {
  session?.abort();
  form.hidden = true;
}

/** Captures and sends audio, from a click on Start until the last words are captioned. */
class SpeakerSession {
  #capture;
  #sender;
  #isDisconnected = false;
  #isStopped = false;
  #silentFrameCount = 0;

  /** Opens the selected device, connects to `room`, and returns this session. */
  async start(room) {
    this.#capture = await startCapture(deviceMenu.value, (frame) => this.#handleFrame(frame), () => {
      showProblem("The sound has stopped: the microphone was unplugged, or the tab is no longer shared.");
      this.stop();
    });
    const fields = { name: nameInput.value, source: sourceMenu.value, sample_rate: this.#capture.sampleRate };
    this.#sender = new AudioSender(room, fields, {
      onConnected: () => this.#setDisconnected(false),
      onDisconnected: (reason = "The connection is lost.") => {
        this.#setDisconnected(true, `${reason} What you say is kept for ten minutes, and sent when it is back.`);
      },
      onClosed: (error) => (error ? this.abort(error.message) : this.#resetForm()),
    });
    this.#renderControls();
    return this;
  }

  /** Stops capturing, and ends the audio stream. A second call discards the unsent audio. */
  async stop() {
    if (this.#isStopped) return this.abort();
    this.#isStopped = true;
    this.#renderControls();
    await this.#capture.stop();
    this.#sender.endAudio();
  }

  /** Ends the audio stream without waiting for the last frame, because the page is closing. */
  endImmediately() {
    this.#sender.endAudio();
  }

  /** Closes the session at once, and shows `reason` and the duration of any audio that was lost. */
  abort(reason) {
    const lostS = Math.round(this.#sender.unacknowledgedS);
    if (this.#isDisconnected && lostS) setMessage("problem", `Your last ${lostS} s were not captioned.`);
    showProblem(reason);
    this.#sender.close();
    if (!this.#isStopped) this.#capture.stop();
    this.#resetForm();
  }

  /** Sends `frame`, updates the level meter, and warns after `MAX_SILENT_FRAMES` silent frames in a row. */
  #handleFrame(frame) {
    this.#sender.sendFrame(frame);
    if (session !== this || this.#isStopped) return;
    const peak = frame.reduce((maximum, sample) => Math.max(maximum, Math.abs(sample)), 1);
    levelMeter.value = Math.max(20 * Math.log10(peak / 32768), levelMeter.value - 4);
    if (peak > MAX_SILENT_PEAK && getElement("microphone-problem").textContent === NO_SOUND_MESSAGE) showProblem();
    this.#silentFrameCount = peak > MAX_SILENT_PEAK ? 0 : this.#silentFrameCount + 1;
    if (this.#silentFrameCount === MAX_SILENT_FRAMES && !this.#isDisconnected) showProblem(NO_SOUND_MESSAGE);
  }

  #setDisconnected(isDisconnected, message) {
    if (isDisconnected || this.#isDisconnected) showProblem(message);
    this.#isDisconnected = isDisconnected;
    this.#renderControls();
  }

  #renderControls() {
    if (this.#isStopped) renderState(this.#isDisconnected ? "stalled" : "finishing");
    else renderState("on");
  }

  #resetForm() {
    session = null;
    renderState("off");
  }
}

/** Updates the form for `state`, a key of `BUTTON_LABELS`. */
function renderState(state) {
  const wasDisabled = talkButton.disabled;
  talkButton.textContent = BUTTON_LABELS[state];
  talkButton.disabled = state === "starting" || state === "finishing";
  for (const field of [nameInput, sourceMenu, deviceMenu]) field.disabled = state !== "off";
  form.classList.toggle("on", state !== "off");
  if (state !== "on") levelMeter.value = levelMeter.min;
  if (wasDisabled && document.activeElement === document.body) talkButton.focus();
}

/** Lists the microphones, and a tab if the browser can share its audio. Keeps the selection if possible. */
async function refreshDeviceMenu() {
  const devices = await navigator.mediaDevices.enumerateDevices();
  const isNamedInput = ({ kind, label, deviceId }) => kind === "audioinput" && label && deviceId !== "default";
  const options = devices.filter(isNamedInput).map(({ label, deviceId }) => new Option(label, deviceId));
  options.unshift(new Option("The microphone", ""));
  const canShareTabAudio = navigator.mediaDevices.getSupportedConstraints().suppressLocalAudioPlayback;
  if (canShareTabAudio && navigator.mediaDevices.getDisplayMedia) {
    options.push(new Option("A browser tab (online call)", TAB_DEVICE));
  }
  const selectedId = deviceMenu.length ? deviceMenu.value : loadSetting("device", "");
  deviceMenu.replaceChildren(...options);
  deviceMenu.value = options.some(({ value }) => value === selectedId) ? selectedId : "";
}
