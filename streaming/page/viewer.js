// Receives a meeting in the viewer's language, as captions and optionally as speech.

import { Captions } from "./captions.js";
import { choosePreferredLanguage, getElement, setMessage } from "./dom.js";
import { closeMicrophone } from "./microphone.js";
import { SpeechPlayer } from "./player.js";
import { ReconnectingSocket } from "./server.js";
import { loadSetting, saveSetting } from "./settings.js";

/** Sets up the language menu and the Listen button of `room`, and connects. `query` may set `lang`. */
export function setUpViewer(room, query) {
  const [menu, listenButton] = [getElement("language"), getElement("listen")];
  const getLanguage = () => room.languages.find(({ code }) => code === menu.value);
  let connection, captions, player, lastRevision, roomStatus;

  /** Shows who is speaking, or that the meeting has ended. */
  function renderRoomStatus() {
    // U+2068 and U+2069 isolate each name's text direction.
    const formatSpeaker = ({ name, connected }) => `\u2068${name}\u2069${connected ? "" : " (cut off)"}`;
    const names = roomStatus.speakers.map(formatSpeaker);
    const activity = names.length ? `Live: ${names.join(", ")}` : "Nobody is speaking";
    setMessage("state", roomStatus.ended ? "This meeting has ended" : activity);
    if (roomStatus.ended) closeMicrophone();
  }

  function handleMessage(message) {
    lastRevision = message.revision ?? lastRevision;
    if (message.type === "line") captions.renderLine(message);
    if (message.type === "speech") player?.enqueuePhrase(message.mp3);
    if (message.type === "ready") captions ??= new Captions(getLanguage(), room.languages, message.latest);
    if (message.type === "room") roomStatus = message;
    if (roomStatus && ["ready", "room"].includes(message.type)) renderRoomStatus();
  }

  function handleFatalError(error) {
    if (error.code === "no_voice") return rejectListening(room.keys.host ? error.message : undefined);
    setMessage("state", "Not connected");
    closeMicrophone();
    if (!query.has("overlay")) setMessage("problem", error.message);
  }

  /** Turns speech off, and shows `reason`. */
  function rejectListening(reason = `This server has no voice for ${getLanguage().name}.`) {
    setListening(false);
    setMessage("problem", reason);
  }

  /** Turns speech on or off, and reconnects from `lastRevision` with the new start message. */
  function setListening(isListening) {
    if (isListening && !getLanguage().voice) return rejectListening();
    player?.close();
    player = isListening ? new SpeechPlayer() : null;
    listenButton.ariaPressed = isListening;
    setMessage("problem");
    connection?.close();
    connection = new ReconnectingSocket("/v1/room/read", room, {
      getStartFields: () => ({ key: room.keys.viewer, lang: menu.value, after: lastRevision, speak: isListening }),
      onMessage: handleMessage,
      onDisconnected: (reason) => setMessage("state", reason ?? "Reconnecting…"),
      onError: handleFatalError,
    });
  }

  /** Requests the whole meeting in the menu's language. */
  function subscribeToLanguage() {
    [captions, lastRevision] = [null, 0]; // the old captions stay visible until the server responds
    getElement("transcript-language").value = menu.value;
    setListening(Boolean(player));
  }

  menu.append(...room.languages.map(({ code, autonym }) => new Option(autonym, code)));
  menu.value = choosePreferredLanguage(room.languages, query.get("lang"), loadSetting("lang"));
  menu.onchange = () => {
    saveSetting("lang", menu.value);
    subscribeToLanguage();
  };
  listenButton.onclick = () => setListening(!player);
  subscribeToLanguage();
}
