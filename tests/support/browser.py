"""Launches a real Chromium that can connect only to the loopback address."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

_HOST_RESOLVER_RULES = "MAP meeting.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"


@contextmanager
def launch_chromium(*flags):
    """Yield a Playwright browser with the extra `flags`. It resolves meeting.test to 127.0.0.1."""
    executable = next(
        filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
    )
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=executable,
            channel=None if executable else "chromium",
            args=[*flags, "--no-proxy-server", f"--host-resolver-rules={_HOST_RESOLVER_RULES}"],
        )
