// Captures audio from a microphone or from another browser tab.

import { keepAudioRunning } from "./keep-alive.js";

export const TAB_DEVICE = "tab";

const FLUSH_TIMEOUT_MS = 500;
const ERROR_MESSAGES = {
  NotAllowedError: "The browser was not allowed to listen. Allow it in the address bar, and start again.",
  NotFoundError: "No microphone was found. Plug one in, and start again.",
  OverconstrainedError: "That microphone is gone. Choose another.",
  NotReadableError: "The microphone is in use by another program, or has failed. Choose another.",
};

/** Returns a message that explains why this page cannot capture audio, or "" if it can. */
export function getUnsupportedReason() {
  if (!isSecureContext) {
    return "Browsers allow a microphone only over HTTPS or on localhost, and this page came over plain HTTP. " +
      "The host can start the server with `st serve --tls`. Reading and listening work as they are.";
  }
  return navigator.mediaDevices && window.AudioWorkletNode ? "" : "This browser cannot capture sound.";
}

/**
 * Starts capturing from `device`: a device id, `TAB_DEVICE`, or "" for the default microphone.
 * Calls `onFrame` with each Int16Array frame, and `onEnded` if the device disappears.
 * Returns the `sampleRate`, and a `stop` method that delivers the last partial frame first.
 */
export async function startCapture(device, onFrame, onEnded) {
  if (navigator.audioSession) navigator.audioSession.type = "auto"; // Safari captures nothing during playback
  const stream = await openMediaStream(device);
  const stopTracks = () => stream.getTracks().forEach((track) => track.stop());
  const [track] = stream.getAudioTracks();
  if (!track) {
    stopTracks();
    throw new Error("What you shared has no sound. Choose a tab, and switch on “Also share tab audio”.");
  }
  track.onended = onEnded;
  const { context, source } = createAudioSource(new MediaStream([track]));
  await context.audioWorklet.addModule("/page/capture-worklet.js");
  const node = new AudioWorkletNode(context, "capture", { channelCount: 1, channelCountMode: "explicit" });
  const flush = Promise.withResolvers();
  node.port.onmessage = ({ data }) => {
    onFrame(data.frame);
    if (data.isLast) flush.resolve();
  };
  source.connect(node).connect(context.destination); // the worklet outputs only silence
  keepAudioRunning(context);
  return {
    sampleRate: context.sampleRate,
    async stop() {
      node.port.postMessage("stop");
      await Promise.race([flush.promise, new Promise((resolve) => setTimeout(resolve, FLUSH_TIMEOUT_MS))]);
      node.port.onmessage = null;
      stopTracks();
      if (context.state !== "closed") context.close();
    },
  };
}

/** Returns the MediaStream of `device`, or throws an error whose message is meant for the user. */
async function openMediaStream(device) {
  const isTab = device === TAB_DEVICE;
  // The recognizer is more accurate on raw audio than after noise suppression.
  const audio = { noiseSuppression: false, echoCancellation: !isTab, autoGainControl: !isTab };
  try {
    if (isTab) return await navigator.mediaDevices.getDisplayMedia({ video: true, audio });
    if (device) audio.deviceId = { exact: device };
    return await navigator.mediaDevices.getUserMedia({ audio });
  } catch (error) {
    throw new Error(ERROR_MESSAGES[error.name] ?? `The sound could not be captured (${error.message}).`);
  }
}

/** Returns an AudioContext and its source for `stream`: at 16 kHz, or the device's rate if it cannot resample. */
function createAudioSource(stream, options = { sampleRate: 16000 }) {
  const context = new AudioContext(options);
  try {
    return { context, source: context.createMediaStreamSource(stream) };
  } catch (error) {
    context.close();
    if (!options.sampleRate) throw error;
    return createAudioSource(stream, {});
  }
}
