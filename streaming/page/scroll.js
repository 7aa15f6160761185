// Keeps the captions scrolled to the bottom, or anchored at the line to which the viewer has scrolled back.

import { getElement } from "./dom.js";

const [scroller, lineList, latestButton] = ["scroller", "lines", "latest"].map(getElement);

let anchor = null; // the first visible line and its offset, or null while pinned to the bottom
let expectedTop = 0; // distinguishes the user's scrolling from this module's

/** Scrolls the anchor line back to its offset, or else to the bottom. Call it after any change to the lines. */
export function restoreScrollPosition() {
  if (anchor?.node.isConnected) scroller.scrollTop += getViewportOffset(anchor.node) - anchor.top;
  else scroller.scrollTop = scroller.scrollHeight;
  expectedTop = scroller.scrollTop;
}

/** Scrolls to the bottom, and stays there as lines are added. */
export function scrollToLatest() {
  anchor = null;
  latestButton.hidden = true;
  restoreScrollPosition();
}

export const isAboveViewport = (node) => getViewportOffset(node) + node.offsetHeight < 0;

/** Returns the distance in pixels from the top of the scroller's viewport to the top of `node`. */
const getViewportOffset = (node) => node.getBoundingClientRect().top - scroller.getBoundingClientRect().top;

scroller.onscroll = () => {
  if (Math.abs(scroller.scrollTop - expectedTop) < 1) return;
  expectedTop = scroller.scrollTop;
  const isAtBottom = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 8;
  const node = isAtBottom ? null : [...lineList.children].find((line) => !line.hidden && !isAboveViewport(line));
  anchor = node && { node, top: getViewportOffset(node) };
  latestButton.hidden = !anchor;
};
latestButton.onclick = () => {
  scrollToLatest();
  scroller.focus();
};
new ResizeObserver(restoreScrollPosition).observe(scroller);
addEventListener("resize", () => {
  for (const line of lineList.children) line.style.minHeight = "";
  restoreScrollPosition();
});
