// The Share dialog, which shows a meeting's links with QR codes.

import { createElement, getElement } from "./dom.js";
import { requestJson } from "./server.js";

const LOOPBACK_HOSTNAME = /^(localhost|127\.[\d.]+|\[::1\])$/;

/** Fills the dialog with the links of `room` whenever it opens. `key` authorizes the QR code requests. */
export function setUpSharing(room, key) {
  const overlayUrl = new URL(room.links.viewer);
  getElement("local-only").hidden = !LOOPBACK_HOSTNAME.test(overlayUrl.hostname);
  document.querySelector("[data-opens=share]").addEventListener("click", () => {
    overlayUrl.search = `overlay&lang=${getElement("language").value}`;
    const sections = [createLinkSection("To read and listen", room.links.viewer, "viewer")];
    // Collapsed, so that the viewers' QR code can be projected without revealing the speakers'.
    if (room.links.speaker) {
      sections.push(createCollapsedSection("To speak", createLinkSection("", room.links.speaker, "speaker")));
    }
    sections.push(createCollapsedSection("Overlay for OBS or a projector", createLinkSection("", overlayUrl.href)));
    getElement("links").replaceChildren(...sections);
  });

  /** Returns a section with `title`, `link` and a Copy button, and with a QR code if `role` is given. */
  function createLinkSection(title, link, role) {
    const section = getElement("link").content.firstElementChild.cloneNode(true);
    const [heading, image, input, button] = section.querySelectorAll("h3, img, input, button");
    Object.assign(heading, { textContent: title, hidden: !title });
    Object.assign(input, { value: link, ariaLabel: `The ${role ?? "overlay"} link`, onfocus: () => input.select() });
    button.onclick = async () => {
      input.select();
      // The Clipboard API is unavailable over plain HTTP.
      await (navigator.clipboard?.writeText(link) ?? document.execCommand("copy"));
      button.textContent = "Copied";
    };
    if (role) {
      requestJson(`/v1/room/qr?role=${role}`, key).then((qr) => Object.assign(image, { src: qr.image, hidden: false }));
    }
    return section;
  }
}

function createCollapsedSection(title, content) {
  return createElement("details", {}, createElement("summary", {}, title), content);
}
