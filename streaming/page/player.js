// Plays the room's synthesized speech, one phrase after another.

import { keepAudioRunning } from "./keep-alive.js";

const MAX_QUEUE_S = 30; // a phrase that would start later is dropped, as after the device has slept

export class SpeechPlayer {
  #context = new AudioContext();
  #decodeQueue = Promise.resolve();
  #queueEndS = 0;

  constructor() {
    keepAudioRunning(this.#context);
    // Without this, an iPhone plays nothing in silent mode.
    if (navigator.audioSession && !document.querySelector("#microphone.on")) navigator.audioSession.type = "playback";
  }

  /** Queues the phrase `base64Mp3` to play after all earlier ones. */
  enqueuePhrase(base64Mp3) {
    // Listeners may have old phones, which lack Uint8Array.fromBase64.
    const bytes = Uint8Array.from(atob(base64Mp3), (character) => character.charCodeAt(0));
    this.#decodeQueue = this.#decodeQueue.then(() => this.#schedulePhrase(bytes.buffer)).catch(console.warn);
  }

  close() {
    this.#context.close();
    if (navigator.audioSession) navigator.audioSession.type = "auto";
  }

  /** Decodes the ArrayBuffer `encoded`, and schedules it to start when the previous phrase ends. */
  async #schedulePhrase(encoded) {
    const buffer = await this.#context.decodeAudioData(encoded);
    const startS = Math.max(this.#queueEndS, this.#context.currentTime);
    if (startS - this.#context.currentTime > MAX_QUEUE_S) return;
    const source = new AudioBufferSourceNode(this.#context, { buffer });
    source.connect(this.#context.destination);
    source.start(startS);
    this.#queueEndS = startS + buffer.duration;
  }
}
