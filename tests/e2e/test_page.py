"""The web page in a real Chromium, with a WAV file as its microphone.

Set the environment variable SCREENSHOTS to a directory to save screenshots there.
"""

import os
import re
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

from streaming.server.auth import AccessPolicy
from tests.support.browser import launch_chromium
from tests.support.meetings import Meeting
from tests.support.recordings import (
    ENGLISH,
    ENGLISH_TEXT,
    RATE,
    compute_wer,
    make_silence,
    normalize_words,
    write_audio,
)
from tests.support.servers import run_test_server

SPEAKER_NAME = "<script>alert(1)</script>"
PHONE_OPTIONS = {"viewport": {"width": 375, "height": 667}, "is_mobile": True, "device_scale_factor": 2}
expect.set_options(timeout=60_000)

# Records the position of each committed character within the captions, and counts each change of position.
COUNT_LAYOUT_SHIFTS = """() => {
  const positions = new Map(), list = document.getElementById("lines");
  window.layoutShiftCount = 0;
  setInterval(() => list.querySelectorAll(".text .committed").forEach((span, line) => {
    const text = span.firstChild, range = new Range(), origin = list.getBoundingClientRect();
    for (let index = 0; span.childNodes.length === 1 && index < text.length; index++) {
      if (!/\\p{L}/u.test(text.data?.[index])) continue;
      range.setStart(text, index), range.setEnd(text, index + 1);
      const { x, y } = range.getBoundingClientRect();
      const position = `${Math.round(x - origin.x)} ${Math.round(y - origin.y)}`;
      window.layoutShiftCount += (positions.get(`${line} ${index}`) ?? position) !== position;
      positions.set(`${line} ${index}`, position);
    }
  }), 100);
}"""
# Lets a test drop the page's outgoing WebSocket messages, and measures its captured and played audio.
INSTRUMENTATION = """
  window.sockets = [];
  window.WebSocket = class extends WebSocket {
    constructor(url) { super(url); sockets.push(this); }
    send(data) { if (!this.dropsMessages) super.send(data); }
  };
  window.capturedFrameCount = 0;
  window.AudioWorkletNode &&= class extends AudioWorkletNode {
    constructor(...args) {
      super(...args);
      this.port.addEventListener("message", () => capturedFrameCount++);
    }
  };
  window.playedS = 0;
  const start = AudioBufferSourceNode.prototype.start;
  AudioBufferSourceNode.prototype.start = function (startS) {
    playedS += this.buffer.duration;
    start.call(this, startS);
  };
"""


@pytest.fixture(scope="module")
def site(cascade):
    with run_test_server(cascade, access=AccessPolicy("secret", names=["meeting.test"])) as site:
        yield site


@pytest.fixture(scope="module")
def browser(english, tmp_path_factory):
    audio_path = write_audio(
        tmp_path_factory.mktemp("audio") / "a.wav",
        np.concatenate([make_silence(1), english, make_silence(60)]),
    )
    flags = ["--use-fake-device-for-media-stream", f"--use-file-for-fake-audio-capture={audio_path}%noloop"]
    with launch_chromium(*flags) as browser:
        yield browser


@pytest.fixture
def open_page(browser):
    """A function that opens a URL in a new browser context.

    The test fails on a script error, a Content Security Policy violation, or an injected `alert()`.
    """
    errors = []

    def open_page(url, **options):
        page = contexts.enter_context(browser.new_context(**options)).new_page()
        page.on("pageerror", errors.append)
        page.on(
            "console",
            lambda message: "Content Security Policy" in message.text and errors.append(message.text),
        )
        page.on(
            "dialog", lambda dialog: dialog.accept() if dialog.type == "confirm" else errors.append(dialog)
        )
        page.add_init_script(INSTRUMENTATION)
        page.goto(url)
        return page

    with ExitStack() as contexts:
        yield open_page
    assert errors == []


def check_layout(page, name, **options):
    """Assert that `page` has no horizontal overflow, and save the screenshot `name` if SCREENSHOTS is set."""
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    if directory := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=Path(directory, f"{name}.png"), **options)


def get_committed_text(page):
    return "".join(page.locator(".text .committed").all_text_contents())


def wait_for_capture(page, duration_s):
    """Wait until `page` has captured `duration_s` more seconds of audio, in frames of 0.1 s."""
    frame_count = page.evaluate("capturedFrameCount") + 10 * duration_s
    page.wait_for_function("(count) => capturedFrameCount >= count", arg=frame_count)


def test_meeting_works_from_creation_to_transcript_download(site, open_page):
    host = open_page(f"{site}/#token=secret", permissions=["microphone"], locale="en-GB")
    host.get_by_label("Title", exact=True).fill("Town <b>hall</b>")
    for lang in ("de", "fr"):
        host.get_by_label("Languages to speak and read").select_option(lang)
        host.get_by_role("button", name="Add", exact=True).click()
    assert "secret" not in host.url
    check_layout(host, "home", full_page=True)
    host.get_by_role("button", name="Start the meeting").click()
    host.get_by_role("button", name="Share").click()
    expect(host.get_by_role("img", name="QR code")).to_be_visible()
    check_layout(host, "share")
    link, overlay_link = (
        host.get_by_label(f"The {kind} link").input_value() for kind in ("viewer", "overlay")
    )
    host.keyboard.press("Escape")

    german, french = open_page(link, locale="de-AT"), open_page(link, color_scheme="dark", **PHONE_OPTIONS)
    french.get_by_label("Read in").select_option("fr")
    overlay = open_page(overlay_link)
    for page in (german, french, overlay):  # subscribed before the speech starts
        expect(page.locator("#state")).to_have_text("Nobody is speaking")
    german.evaluate(COUNT_LAYOUT_SHIFTS)
    host.get_by_role("button", name="Listen").click()
    host.get_by_label("Your name").fill(SPEAKER_NAME)
    host.get_by_role("button", name="Start speaking").click()
    host.wait_for_function("() => document.getElementById('level').value > -30")
    expect(german.locator(".text").first).to_contain_text("Guten Morgen")
    expect(french.locator("#lines")).to_contain_text("books there")
    check_layout(overlay, "overlay", omit_background=True)
    host.get_by_role("button", name="Stop").click()
    for page in (host, german, french):  # this status follows the last line on each page's own socket
        expect(page.locator("#state")).to_have_text("Nobody is speaking")

    assert compute_wer(ENGLISH_TEXT, get_committed_text(host)) < 5
    assert "Bibliothek" in get_committed_text(german)
    assert "bibliothèque" in get_committed_text(french)
    assert german.evaluate("layoutShiftCount") == 0
    host.wait_for_function("() => playedS > 3")  # synthesis lags behind the captions
    for viewer in (german, french):
        expect(viewer.get_by_role("heading", name=SPEAKER_NAME)).to_be_visible()
        expect(viewer.get_by_role("button", name="Start speaking")).to_be_hidden()
    assert german.title() == "Town <b>hall</b>"
    assert normalize_words(" ".join(german.locator("#announcer p").all_text_contents())) == normalize_words(
        f"{SPEAKER_NAME} {get_committed_text(german)}"
    )
    assert overlay.evaluate("getComputedStyle(document.body).backgroundColor") == "rgba(0, 0, 0, 0)"
    for name, page in {"host": host, "desktop": german, "phone": french}.items():
        check_layout(page, name)

    host.get_by_role("button", name="Manage").click()
    host.get_by_role("button", name="End the meeting").click()
    expect(french.locator("#state")).to_have_text("This meeting has ended")
    french.get_by_role("button", name="Transcript").click()
    with french.expect_download() as download:
        french.get_by_role("button", name="Text").click()
    assert download.value.suggested_filename == "Town bhallb.fr.txt"
    assert f"{SPEAKER_NAME}: Bonjour" in download.value.path().read_text()
    host.goto(site)
    expect(host.get_by_role("link", name="Town <b>hall</b>")).to_be_visible()


def test_reconnect_neither_loses_nor_duplicates_words(site, open_page):
    page = open_page(Meeting(site, token="secret").links["speaker"], permissions=["microphone"])
    page.get_by_label("Your name").fill("A")
    page.get_by_role("button", name="Start speaking").click()
    expect(page.locator(".text .committed").first).to_contain_text("Good morning")
    # Audio is lost for a while before either side notices that the connection is dead.
    page.evaluate("sockets.forEach((socket) => (socket.dropsMessages = true))")
    wait_for_capture(page, duration_s=3)
    page.evaluate("sockets.forEach((socket) => socket.close())")
    expect(page.locator("#lines")).to_contain_text("books there")
    page.get_by_role("button", name="Stop").click()
    expect(page.locator("#state")).to_have_text("Nobody is speaking")
    assert normalize_words(get_committed_text(page)) == normalize_words(ENGLISH_TEXT)


def test_disconnected_speaker_is_marked_and_told_duration_of_lost_audio(site, open_page):
    meeting = Meeting(site, token="secret")
    page = open_page(meeting.links["speaker"], permissions=["microphone"])
    page.get_by_label("Your name").fill("A")
    page.get_by_role("button", name="Start speaking").click()
    expect(page.locator("#state")).to_contain_text("Live")
    page.evaluate(
        "WebSocket = class { close() {} }; sockets.findLast(({ url }) => url.includes('/speak')).close()"
    )
    expect(page.locator("#state")).to_contain_text("(cut off)")
    wait_for_capture(page, duration_s=1.5)
    meeting.end()
    expect(page.get_by_role("alert")).to_contain_text("s were not captioned")


def test_viewer_keeps_scroll_position_and_overlay_shows_all_speakers(site, open_page, english):
    meeting = Meeting(site, token="secret")
    page = open_page(meeting.links["viewer"], viewport={"width": 320, "height": 256})
    overlay = open_page(meeting.links["viewer"].replace("#", "?overlay&lang=en#"))
    meeting.send_speech(english)
    expect(page.locator("#announcer")).to_contain_text("books there")
    page.locator("#scroller").press("Home")
    expect(page.get_by_text("Good morning").first).to_be_in_viewport()
    expect(page.get_by_role("button", name="Back to live")).to_be_visible()  # the scroll anchor is set
    with meeting.connect_speaker("B") as one, meeting.connect_speaker("C") as two:
        for speaker in (one, two):
            speaker.send(english[: 5 * RATE])
        for name in "BC":
            expect(overlay.locator(".crowded").get_by_role("heading", name=name)).to_be_in_viewport()
        check_layout(overlay, "crowded", omit_background=True)
    expect(page.get_by_text("Good morning").first).to_be_in_viewport()
    page.get_by_role("button", name="Back to live").click()
    expect(page.locator(".line:visible").last).to_be_in_viewport()


def test_page_explains_why_microphone_is_unavailable(site, open_page):
    link = Meeting(site, token="secret").links["speaker"]
    expect(open_page(link.replace("127.0.0.1", "meeting.test")).get_by_role("alert")).to_contain_text(
        "plain HTTP"
    )
    page = open_page(link, permissions=[])
    page.get_by_label("Your name").fill("A")
    page.get_by_role("button", name="Start speaking").click()
    expect(page.get_by_role("alert")).to_contain_text("not allowed to listen")


def test_page_handles_right_to_left_large_text_and_missing_translation_or_voice(site, open_page, english):
    meeting = Meeting(site, "he,en", "secret")
    meeting.send_speech(english, "דובר")
    page = open_page(meeting.links["viewer"], locale="he", **PHONE_OPTIONS)
    expect(page.locator(".line.fault .original").first).to_contain_text("Good morning")
    assert [page.locator(selector).first.get_attribute("dir") for selector in (".text", ".original")] == [
        "rtl",
        "ltr",
    ]
    overlay = open_page(meeting.links["viewer"].replace("#", "?overlay&lang=he#"))
    expect(overlay.get_by_text("books there").first).to_be_visible()
    page.get_by_role("button", name="Listen").click()
    expect(page.get_by_role("alert")).to_contain_text("no voice for Hebrew")
    page.get_by_role("button", name="Display").click()
    page.get_by_label("Text size").fill("72")
    page.reload()
    expect(page.locator("#lines")).to_have_css("font-size", "72px")
    expect(page.locator(".original").last).to_be_in_viewport()
    check_layout(page, "right-to-left")


def test_wrong_token_or_key_shows_error(site, open_page):
    expect(open_page(f"{site}/room#wrong-key").get_by_role("alert")).to_contain_text("leads to no meeting")
    page = open_page(site)
    page.get_by_label("Token").fill("wrong-token")
    page.get_by_role("button", name="Continue").click()
    expect(page.get_by_role("alert")).to_contain_text("not this server's token")


def test_dropped_file_gets_subtitles(site, open_page):
    page = open_page(f"{site}/#token=secret")
    page.get_by_label("Subtitles in").select_option("de")
    data_transfer = page.evaluate_handle(
        """(bytes) => {
          const data = new DataTransfer();
          data.items.add(new File([new Uint8Array(bytes)], "talk.opus"));
          return data;
        }""",
        list(ENGLISH.read_bytes()),
    )
    page.dispatch_event("#drop", "drop", {"dataTransfer": data_transfer})
    with page.expect_download() as download:
        page.get_by_role("link", name="Download talk.de.srt").click()
    assert re.match(r"1\n00:00:00,\d+ --> .*\nGuten Morgen", download.value.path().read_text())
    page.locator("#file").set_input_files(__file__)
    expect(page.get_by_role("alert")).to_contain_text("test_page.py is not audio")
