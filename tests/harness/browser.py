"""Debian's Chromium, headless, for the dashboard. Elements are named by CSS selectors."""

import contextlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

from .daemon import Daemon
from .waiting import wait_until

FLAGS = (
    "--headless=new", "--disable-gpu", "--disable-dev-shm-usage", "--window-size=1320,1000",
    # It is to talk to the tests' daemons and to nothing else.
    "--disable-background-networking", "--disable-component-update", "--disable-sync",
    "--disable-quic", "--no-first-run", "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)
TIMEOUT_S = 40


class Browser:
    """One tab. Whatever looks for something waits for it."""

    def __init__(self) -> None:
        options = webdriver.ChromeOptions()
        options.binary_location = "/usr/bin/chromium"
        for flag in FLAGS:
            options.add_argument(flag)
        if os.geteuid() == 0:
            options.add_argument("--no-sandbox")  # Chromium has no sandbox for root
        options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
        options.ignore_local_proxy_environment_variables()
        self.driver = webdriver.Chrome(service=Service("/usr/bin/chromedriver"), options=options)
        self._origins: set[str] = set()

    def close(self) -> None:
        self.driver.quit()

    def reset(self) -> None:
        """Leaves the page and forgets all, since a later daemon may get the same port."""
        self.run("try { sessionStorage.clear(); } catch {}")
        self.driver.get("about:blank")
        for origin in self._origins:
            self.devtools("Storage.clearDataForOrigin", origin=origin, storageTypes="local_storage")
        self._origins.clear()
        self.prefer("light")

    def visit(self, daemon: Daemon, address: str = "") -> None:
        """Goes to #/`address`, with no token but one that was entered before."""
        self._origins.add(f"http://{daemon.address}")
        self.driver.get(f"http://{daemon.address}/#/{address}")

    def open(self, daemon: Daemon, address: str = "") -> None:
        """Like visit, and enters the daemon's token on the first visit."""
        first = f"http://{daemon.address}" not in self._origins
        self.visit(daemon, address)
        if first and daemon.api.token:
            self.enter(token=daemon.api.token + "\n")

    @property
    def address(self) -> str:
        return str(self.driver.current_url.partition("#/")[2])

    def run(self, script: str, *arguments: Any) -> Any:
        return self.driver.execute_script(script, *arguments)

    def devtools(self, command: str, **parameters: Any) -> Any:
        return self.driver.execute_cdp_cmd(command, parameters)

    def prefer(self, scheme: str) -> None:
        """Sets the system's theme: light or dark."""
        self.devtools("Emulation.setEmulatedMedia",
                      features=[{"name": "prefers-color-scheme", "value": scheme}])

    def find(self, selector: str) -> Any:
        return self._first(By.CSS_SELECTOR, selector)

    def _first(self, by: str, pattern: str) -> Any:
        found: list[Any] = wait_until(lambda: list(self.driver.find_elements(by, pattern)),
                                      TIMEOUT_S, pattern)
        return found[0]

    def texts(self, selector: str) -> list[str]:
        """The text of each match, at once."""
        return list(self.run("return [...document.querySelectorAll(arguments[0])]"
                             ".map((each) => each.innerText ?? each.textContent)", selector))

    def rows(self, selector: str = "main") -> list[list[str]]:
        """The cells of the tables in `selector`, at once."""
        return list(self.run("return [...document.querySelectorAll(arguments[0])]"
                             ".map((row) => [...row.cells].map((cell) => cell.innerText))",
                             f"{selector} tbody tr"))

    def see(self, text: str, selector: str = "main") -> str:
        """Returns the text of `selector` once it has `text` in it."""
        seen = [""]

        def shows() -> bool:
            seen[0] = "\n".join(self.texts(selector))
            return text in seen[0]

        try:
            wait_until(shows, TIMEOUT_S)
        except AssertionError:
            raise AssertionError(f"{selector} never showed {text!r}, but:\n{seen[0]}") from None
        return seen[0]

    def click(self, text: str) -> None:
        """Clicks the first link, button or fold in the page's body with this text."""
        path = f'//main//*[self::a or self::button or self::summary][normalize-space()="{text}"]'
        self._use(By.XPATH, path, lambda element: element.click())

    def use(self, selector: str, action: Callable[[Any], Any]) -> Any:
        """Acts on the first such element, and finds it again if a live page has replaced it."""
        return self._use(By.CSS_SELECTOR, selector, action)

    def _use(self, by: str, pattern: str, action: Callable[[Any], Any]) -> Any:
        def attempt() -> list[Any]:
            with contextlib.suppress(StaleElementReferenceException):
                return [action(self._first(by, pattern))]
            return []

        return wait_until(attempt, what=pattern)[0]

    def enter(self, **values: str) -> None:
        """Types into, or chooses from, the controls with these names."""
        for name, value in values.items():
            control = self.find(f'[name="{name}"]')
            if control.tag_name == "select":
                Select(control).select_by_value(value)
            else:
                control.clear()
                control.send_keys(value)

    def press(self, *keys: str) -> None:
        webdriver.ActionChains(self.driver).send_keys(*keys).perform()

    def complaints(self) -> list[str]:
        """Script errors and breaches of the content security policy since the last call."""
        return [entry["message"] for entry in self.driver.get_log("browser")
                if entry["source"] != "network"]

    def screenshot(self, path: Path, width: int = 1320, height: int | None = None) -> None:
        """Of the whole page, unless `height` is given."""
        def resize(to: int) -> None:
            self.devtools("Emulation.setDeviceMetricsOverride", width=width, height=to,
                          deviceScaleFactor=1, mobile=False)
            # Charts redraw in the frame after the one that resized them.
            self.driver.execute_async_script(
                "const next = requestAnimationFrame; next(() => next(() => next(arguments[0])))")

        resize(600)
        resize(height or self.run("return document.documentElement.scrollHeight"))
        self.driver.save_screenshot(str(path))
        self.devtools("Emulation.clearDeviceMetricsOverride")
