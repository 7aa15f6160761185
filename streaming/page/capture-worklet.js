// Runs on the audio thread, and packs its input into 0.1 s frames of 16-bit PCM. Any message flushes it.

registerProcessor("capture", class extends AudioWorkletProcessor {
  frame = new Int16Array(Math.round(sampleRate / 10));
  sampleCount = 0;

  constructor() {
    super();
    this.port.onmessage = () => this.postFrame(true);
  }

  process([[samples = new Float32Array(128)]]) {
    for (const sample of samples) {
      this.frame[this.sampleCount++] = 32767 * Math.max(-1, Math.min(1, sample));
      if (this.sampleCount === this.frame.length) this.postFrame(false);
    }
    return true;
  }

  /** Posts the buffered samples to the main thread. `isLast` marks the reply to a flush. */
  postFrame(isLast) {
    this.port.postMessage({ frame: this.frame.slice(0, this.sampleCount), isLast });
    this.sampleCount = 0;
  }
});
