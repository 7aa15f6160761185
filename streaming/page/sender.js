// Sends a speaker's audio. It buffers each frame until it is acknowledged, and resends those after a reconnect.

import { ReconnectingSocket } from "./server.js";

const FRAMES_PER_SECOND = 10;
const MAX_BUFFERED_FRAMES = 600 * FRAMES_PER_SECOND;

export class AudioSender {
  #frames = []; // unacknowledged, oldest first
  #offset = 0; // of the first buffered frame in the stream, in bytes
  #connection;
  #isReady = false;
  #isEnding = false;

  /**
   * Connects to `room` as the speaker that `speakerFields` describes (name, source and sample_rate).
   * `onClosed` is called with a fatal error, or with no argument once the last words are captioned.
   */
  constructor(room, speakerFields, { onConnected, onDisconnected, onClosed }) {
    const id = crypto.randomUUID();
    this.#connection = new ReconnectingSocket("/v1/room/speak", room, {
      getStartFields: () => ({
        ...speakerFields,
        key: room.keys.speaker,
        id,
        offset: this.#offset,
        behind_s: this.unacknowledgedS,
      }),
      onMessage: (message) => {
        if (message.type === "received") {
          this.#dropAcknowledgedFrames(message.bytes);
        } else if (message.type === "ready") {
          this.#resumeStream(message.received);
          onConnected();
        } else if (message.type === "done") {
          this.#connection.close();
          onClosed();
        }
      },
      onDisconnected: (reason) => {
        this.#isReady = false;
        onDisconnected(reason);
      },
      onError: (error) => {
        this.#isReady = false;
        onClosed(error);
      },
    });
  }

  get unacknowledgedS() {
    return this.#frames.length / FRAMES_PER_SECOND;
  }

  /** Closes the connection without sending the buffered frames. */
  close() {
    this.#isReady = false;
    this.#connection.close();
  }

  /** Buffers `frame`, and sends it if connected. A full buffer drops its oldest frame. */
  sendFrame(frame) {
    this.#frames.push(frame);
    if (this.#frames.length > MAX_BUFFERED_FRAMES) this.#offset += this.#frames.shift().byteLength;
    if (this.#isReady) this.#connection.send(frame);
  }

  /** Tells the server that the audio has ended, now or after the next reconnect. */
  endAudio() {
    this.#isEnding = true;
    if (this.#isReady) this.#connection.send('{"type":"end"}');
  }

  /** Resends the frames after the first `receivedBytes` of the stream, on a new connection. */
  #resumeStream(receivedBytes) {
    this.#dropAcknowledgedFrames(receivedBytes);
    for (const frame of this.#frames) this.#connection.send(frame);
    this.#isReady = true;
    if (this.#isEnding) this.endAudio();
  }

  /** Removes the buffered frames that start within the first `receivedBytes` of the stream. */
  #dropAcknowledgedFrames(receivedBytes) {
    while (this.#frames.length && this.#offset < receivedBytes) this.#offset += this.#frames.shift().byteLength;
  }
}
