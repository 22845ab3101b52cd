"""The dashboard's acceptances in Chromium, and the report on paper."""

import base64
import re

import pytest

from harness import wait_until
from harness.acceptances import start_acceptance
from harness.dashboard import card
from harness.made_up_acceptance import flap, healthy, render, slow_sender


@pytest.mark.full
def test_one_is_started_followed_cancelled_and_saved(browser, sim, tmp_path):
    hosts = sim(3, bits_per_s=10e6)
    hosts[2].nic.ports[0].set_firmware("<b>1.2</b>")
    browser.open(hosts[0], "acceptances")
    browser.see("No acceptances yet")
    browser.click("New acceptance")
    browser.enter(hosts=",".join(host.address for host in hosts), burn_in_s="soon",
                  labels="rack=<i>r12</i>", dry_run="true")
    browser.click("Start the acceptance")
    browser.see("soon", ".refusal")
    browser.enter(burn_in_s="2h")
    browser.click("Start the acceptance")
    browser.see("It would take about 2")
    browser.click("Run it…")
    browser.click("Start the acceptance")

    browser.see("left", ".card:has(progress)")
    assert "<b>1.2</b>" in browser.see(f"Port {hosts[2].address} sim0:1", ".suspects")
    browser.see("fail", card("Stages"))
    path = f"/v1/{browser.address}"
    browser.click("Cancel the acceptance")
    browser.see("Cancelled", ".notice")
    assert browser.rows(card("Stages"))[-1][:2] == ["Burn-in", "not run"]

    browser.devtools("Browser.setDownloadBehavior", behavior="allow", downloadPath=str(tmp_path))
    for what, suffix, route in ("the report", "html", "report"), ("JUnit", "xml", "junit"):
        browser.click(f"Save {what}")
        served = hosts[0].api.get(f"{path}/{route}").body
        wait_until(lambda: [file.read_bytes() for file in tmp_path.glob(f"*.{suffix}")] == [served])

    browser.visit(hosts[0], "acceptances")
    browser.see("rack=<i>r12</i>")
    assert [row[1] for row in browser.rows()] == ["! cancelled", "• plan only"]


def test_an_estimate_shows_the_inventory_and_is_listed(browser, sim):
    hosts = sim(3)
    hosts[2].nic.ports[0].set_firmware("<b>1.2</b>")
    path = start_acceptance(hosts, dry_run=True, labels={"rack": "<i>r12</i>"})
    browser.open(hosts[0], path.removeprefix("/v1/"))
    browser.see("It would take about")
    assert "<b>1.2</b>" in browser.see(f"Port {hosts[2].address} sim0:1", ".suspects")
    browser.visit(hosts[0], "acceptances")
    browser.see("rack=<i>r12</i>", "table")


@pytest.mark.full
def test_a_stage_leads_to_its_sweep(browser, sim):
    hosts = sim(2, bits_per_s=10e6)
    path = start_acceptance(hosts, limits={"min_bits_per_s": "1G"})
    browser.open(hosts[0], path.removeprefix("/v1/"))
    hosts[0].api.wait_acceptance(path)
    browser.see("Not accepted")
    browser.use(f"{card('Stages')} tbody tr:nth-child(3) a", lambda link: link.click())
    assert "bandwidth" in browser.see("Sweep of 2 hosts", ".heading")


@pytest.mark.full
@pytest.mark.parametrize("hosts, rails, most_sheets", [(4, 1, 7), (1024, 8, 12)])
def test_the_report_fits_its_paper(browser, tmp_path, hosts, rails, most_sheets):
    acceptance = healthy(hosts, rails)
    acceptance["hosts"][1]["host"] = "w" * 253
    acceptance["hosts"][1]["ports"][0].update(device="d" * 63, firmware="f" * 63)
    slow_sender(acceptance, 1, 0)
    flap(acceptance, 1, 0, period=7)
    page = tmp_path / "report.html"
    page.write_text(render(acceptance))
    browser.driver.get(page.as_uri())
    assert browser.run("return [...document.querySelectorAll('header, section')]"
                       ".filter((each) => each.scrollWidth > each.clientWidth + 1)"
                       ".map((each) => each.id)") == []
    for width, height in (8.27, 11.69), (8.5, 11):
        pdf = browser.devtools("Page.printToPDF", paperWidth=width, paperHeight=height)["data"]
        assert 2 <= len(re.findall(rb"/Type /Page\b", base64.b64decode(pdf))) <= most_sheets
