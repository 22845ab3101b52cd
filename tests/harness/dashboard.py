"""Reading and working the dashboard's charts and heat maps."""

import re
from typing import Any

from selenium.webdriver import ActionChains

from .browser import Browser
from .waiting import wait_until


def card(title: str) -> str:
    return f'[aria-label="{title}"]'


def points(browser: Browser, direction: str) -> int:
    return int(browser.run("return document.querySelector(arguments[0])?.points.length ?? 0",
                           f".chart .{direction} polyline"))


def megabits(text: str) -> float:
    found = re.fullmatch(r"([\d.]+) Mb/s", text)
    assert found, text
    return float(found[1])


def heat_map(rail: int | str) -> str:
    return f'canvas[aria-label^="Heat map of Rail {rail}."]'


def cursor_colour(browser: Browser) -> Any:
    """Red, green and blue near the corner of the focused map's current cell, clear of any cross."""
    return browser.run("""
        const canvas = document.activeElement, cell = canvas.nextSibling.style;
        const [x, y, size] = [cell.left, cell.top, cell.width].map(parseFloat);
        const copy = new OffscreenCanvas(1, 1).getContext('2d');
        copy.drawImage(canvas, -Math.floor(x + 1 + size / 9), -Math.floor(y + 1));
        return [...copy.getImageData(0, 0, 1, 1).data]""")[:3]


def focus_map(browser: Browser, rail: int | str) -> None:
    width = "return document.querySelector(arguments[0])?.style.width"
    wait_until(lambda: bool(browser.run(width, heat_map(rail))), what="the map to be drawn")
    browser.run("arguments[0].focus(); arguments[0].scrollIntoView({block: 'center'})",
                browser.find(heat_map(rail)))


def click_cursor(browser: Browser) -> None:
    """With the mouse, on the focused map's current cell."""
    frame = browser.run("return document.activeElement.nextSibling")
    ActionChains(browser.driver, duration=0).move_to_element(frame).click().perform()
