// Lays out each timeline, and moves a playhead across it while the sentence's audio plays.
const ROW_HEIGHT_PX = 22;

/** Scale `timeline` to its sentence, and position each label at its emission time without overlaps. */
function layOutTimeline(timeline) {
  const durationS = Number(timeline.closest("article").dataset.durationS);
  const timesS = [...timeline.querySelectorAll("[data-time-s]")].map(getTimeS);
  const startS = Math.min(0, ...timesS);
  const rangeS = 1.12 * (Math.max(durationS, ...timesS) - startS) || 1; // leaves space for the last label
  const toFraction = (timeS) => (timeS - startS) / rangeS;
  timeline.style.setProperty("--speech-start", toFraction(0));
  timeline.style.setProperty("--speech-end", toFraction(durationS));
  timeline.style.setProperty("--second-width", 1 / rangeS);

  for (const track of timeline.querySelectorAll(".track")) {
    const rowEndsPx = []; // each label goes in the first rows that are free at its left edge
    for (const label of track.children) {
      const leftPx = toFraction(getTimeS(label)) * track.clientWidth;
      label.style.cssText = `left: ${leftPx}px; max-width: ${track.clientWidth - leftPx}px`;
      const rowCount = Math.round(label.offsetHeight / ROW_HEIGHT_PX);
      let firstRow = 0;
      while (rowEndsPx.slice(firstRow, firstRow + rowCount).some((endPx) => endPx > leftPx)) firstRow++;
      for (let row = firstRow; row < firstRow + rowCount; row++) rowEndsPx[row] = leftPx + label.offsetWidth + 2;
      label.style.top = `${firstRow * ROW_HEIGHT_PX}px`;
    }
    track.style.height = `${Math.max(1, rowEndsPx.length) * ROW_HEIGHT_PX}px`;
  }
}

/** Move the playhead to the current time of `audio` and dim the later labels, on each frame until it pauses. */
function animatePlayhead(audio, timeline) {
  timeline.style.setProperty("--current-time-s", audio.currentTime);
  timeline.classList.toggle("playing", !audio.paused);
  for (const label of timeline.querySelectorAll("[data-time-s]")) {
    label.classList.toggle("upcoming", getTimeS(label) > audio.currentTime);
  }
  if (!audio.paused) requestAnimationFrame(() => animatePlayhead(audio, timeline));
}

function getTimeS(label) {
  return Number(label.dataset.timeS);
}

for (const timeline of document.querySelectorAll(".timeline")) {
  const audio = timeline.closest("article").querySelector("header audio");
  audio?.addEventListener("play", () => animatePlayhead(audio, timeline));
  timeline.addEventListener("toggle", () => layOutTimeline(timeline));
  addEventListener("resize", () => layOutTimeline(timeline));
  layOutTimeline(timeline);
}
