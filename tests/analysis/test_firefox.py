"""The site in a second browser. Playwright cannot drive a stock Firefox, so Selenium does."""

import shutil

import pytest

from tests.support import SMALL_TASK, cli


@pytest.fixture
def firefox():
    program, driver = shutil.which("firefox") or shutil.which("firefox-esr"), shutil.which("geckodriver")
    if not (program and driver):
        pytest.skip("firefox and geckodriver are not both on PATH")
    webdriver = pytest.importorskip("selenium.webdriver", reason="Selenium is not installed")
    options = webdriver.FirefoxOptions()
    options.binary_location = program
    options.add_argument("-headless")
    options.set_preference("layout.css.prefers-color-scheme.content-override", 0)  # dark
    with webdriver.Firefox(options, webdriver.FirefoxService(driver)) as browser:
        browser.implicitly_wait(20)
        yield browser


def test_the_site_works_in_firefox(firefox, tmp_path):
    cli(
        "run",
        "--tasks",
        SMALL_TASK,
        "--models",
        "control:noise,control:baseline",
        "--repeats",
        2,
        cwd=tmp_path,
    )
    cli("report", "logs", cwd=tmp_path)
    firefox.get((tmp_path / "logs/report/index.html").as_uri())

    def find(selector):
        return firefox.find_element("css selector", selector)

    assert find("body").value_of_css_property("background-color") == "rgb(20, 24, 29)"
    assert firefox.execute_script("return [...document.images].every(image => image.naturalWidth)")
    find("[name=search]").send_keys("control:noise")
    assert find("#count").text == "1 to 2 of 2"
    find("#episode-table a").click()
    assert find("#transcript") and "control-noise" in find("h1").text
    firefox.find_element("partial link text", "All episodes").click()
    assert find("#count").text == "1 to 2 of 2"
