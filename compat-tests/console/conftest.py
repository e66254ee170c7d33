"""One Chromium for all tests. Each test has its own broker and page, and fails if that page logs an error."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack

import pytest
from playwright.sync_api import (
    Browser,
    ConsoleMessage,
    Dialog,
    HttpCredentials,
    Page,
    expect,
    sync_playwright,
)

from harness import PATIENCE, Broker

# Or Chromium calls its makers' servers.
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]

expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture(scope="session")
def browser() -> Iterator[Browser]:
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "chromium is not on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS)


@pytest.fixture
def start() -> Iterator[Callable[..., Broker]]:
    with ExitStack() as brokers:
        yield lambda *options, **more: brokers.enter_context(Broker(*options, **more))


@pytest.fixture
def broker(start: Callable[..., Broker]) -> Broker:
    return start("--faults")


@pytest.fixture
def page(browser: Browser, broker: Broker) -> Iterator[Page]:
    errors: list[str] = []

    def note(message: ConsoleMessage) -> None:
        # Chromium logs the status of a form that is refused, and of a refresh that finds its topic deleted.
        is_gone = "status of 404" in message.text and message.location["url"].endswith("/topics/orders")
        if message.type == "error" and "status of 422" not in message.text and not is_gone:
            errors.append(message.text)

    def refuse(dialog: Dialog) -> None:
        errors.append(f"a dialog: {dialog.message}")
        dialog.dismiss()

    login = HttpCredentials(username=broker.login[0], password=broker.login[1]) if broker.login else None
    with browser.new_context(base_url=broker.url, http_credentials=login) as context:
        context.set_default_timeout(PATIENCE * 1000)
        page = context.new_page()
        page.on("console", note)
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("dialog", refuse)
        yield page
    assert errors == []
