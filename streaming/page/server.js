// HTTP requests to the server, and a WebSocket that reconnects automatically.

const RECEIVE_TIMEOUT_MS = 12_000; // a live connection carries heartbeats or acknowledgments more often
const MIN_BACKOFF_MS = 250, MAX_BACKOFF_MS = 5000;
const TRANSIENT_ERROR_CODES = ["busy", "elsewhere", "idle", "internal", "stopping"];

/** A failed request. If `isTransient`, the same request may succeed later. */
export class ServerError extends Error {
  constructor({ message, code }) {
    super(message);
    this.code = code;
    this.isTransient = !code || TRANSIENT_ERROR_CODES.includes(code);
  }
}

/** Fetches `path` with the bearer `token` and fetch's `options`. Returns the Response, or throws ServerError. */
export async function sendRequest(path, token, options = {}) {
  const headers = token ? { Authorization: `Bearer ${encodeURI(token)}` } : {};
  const response = await fetch(path, { ...options, headers }).catch(() => {
    throw new ServerError({ message: "The server cannot be reached. Check that it is running." });
  });
  if (response.ok) return response;
  const body = await response.json().catch(() => ({}));
  throw new ServerError(body.error ?? { message: `The server answered with status ${response.status}.` });
}

/** Calls `sendRequest`, and returns the parsed JSON body. */
export const requestJson = async (...args) => (await sendRequest(...args)).json();

/** A WebSocket that reconnects after a close, a timeout or a transient error. */
export class ReconnectingSocket {
  #path;
  #handlers;
  #socket = null;
  #timer; // the receive timeout while connected, and otherwise the next retry
  #backoffMs = MIN_BACKOFF_MS;

  /**
   * Connects to `path` for `room`. `handlers` has these functions:
   * - `getStartFields()` returns the fields of the start message, for each new connection.
   * - `onMessage(message)` receives each parsed message, except errors.
   * - `onDisconnected(reason)` is called before each retry, with the server's error message if it sent one.
   * - `onError(error)` receives a fatal ServerError, after which there is no retry.
   */
  constructor(path, room, handlers) {
    // The room's id routes the connection to the replica that holds the room.
    [this.#path, this.#handlers] = [`${path}?room=${room.id}`, handlers];
    this.#openSocket();
  }

  send(data) {
    this.#socket.send(data);
  }

  /** Closes the socket and cancels any retry, without calling a handler. */
  close() {
    clearTimeout(this.#timer);
    if (!this.#socket) return;
    this.#socket.onopen = this.#socket.onmessage = this.#socket.onclose = null;
    this.#socket.close();
    this.#socket = null;
  }

  #openSocket() {
    this.#socket = new WebSocket(location.origin.replace("http", "ws") + this.#path);
    this.#socket.onopen = () => this.send(JSON.stringify({ type: "start", ...this.#handlers.getStartFields() }));
    this.#socket.onmessage = (event) => this.#handleMessage(JSON.parse(event.data));
    this.#socket.onclose = () => this.#scheduleReconnect();
    this.#resetReceiveTimeout();
  }

  #handleMessage(message) {
    this.#resetReceiveTimeout();
    if (message.type !== "error") {
      this.#backoffMs = MIN_BACKOFF_MS;
      this.#handlers.onMessage(message);
    } else if (TRANSIENT_ERROR_CODES.includes(message.code)) {
      this.#scheduleReconnect(message.message);
    } else {
      this.close();
      this.#handlers.onError(new ServerError(message));
    }
  }

  #resetReceiveTimeout() {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#scheduleReconnect(), RECEIVE_TIMEOUT_MS);
  }

  /** Closes the socket, and reopens it after an exponential backoff with jitter. */
  #scheduleReconnect(reason) {
    this.close();
    this.#timer = setTimeout(() => this.#openSocket(), this.#backoffMs * (0.5 + Math.random()));
    this.#backoffMs = Math.min(2 * this.#backoffMs, MAX_BACKOFF_MS);
    this.#handlers.onDisconnected(reason);
  }
}
