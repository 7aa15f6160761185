// Keeps a phone's screen and audio active during a meeting.

/** Holds a screen wake lock, which needs HTTPS. Browsers release it when the page is hidden, so this renews it. */
export function keepScreenOn() {
  const requestLock = () => document.hidden || navigator.wakeLock?.request().catch(() => {});
  document.addEventListener("visibilitychange", requestLock);
  addEventListener("click", requestLock, { once: true }); // Safari requires a user gesture
  requestLock();
}

/** Resumes the AudioContext `context` whenever a phone call or a locked screen has suspended it. */
export function keepAudioRunning(context) {
  function resumeAudio() {
    if (context.state === "closed") document.removeEventListener("visibilitychange", resumeAudio);
    else if (context.state !== "running") context.resume().catch(() => {});
  }
  context.onstatechange = resumeAudio;
  document.addEventListener("visibilitychange", resumeAudio);
  resumeAudio();
}
