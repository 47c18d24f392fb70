"""The index's front page, in Chromium."""

import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

from tests.publish.printed import add_to_index, follow
from tests.publish.releases import CELL, PYTHON, contents
from tests.support.released import COMMITS, RELEASED
from tests.support.tools import lacking
from tests.support.web_server import serving

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=\"document.title='run'\"></script>"
LAUNCHED = {"kernels": {"launched": 3, "total": 4}}


@pytest.fixture(scope="module")
def chromium():
    if not shutil.which("chromium") or not shutil.which("chromedriver"):
        lacking("chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    for argument in (
        "--headless",
        "--no-sandbox",
        "--disable-dev-shm-usage",
        "--no-proxy-server",
        only_loopback,
    ):
        options.add_argument(argument)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "localhost")
        browser = webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))
    with browser:
        yield browser


@pytest.fixture
def visit(project, chromium):
    with serving(project.index) as server:

        def open_page(*, width=1200, scripts=True, path=""):
            screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": width < 600}
            chromium.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
            chromium.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": not scripts})
            chromium.get(f"{server.url}/{path}")
            return chromium

        open_page.url = server.url
        yield open_page


def publish(project, version, targets, **result):
    test = {"command": "x", "gpu": "optional", "when": {"python": PYTHON}}
    project.configure(gpu_targets=targets, test=test, publish={"index": "site"})
    project.build(version, gpu_targets=targets)
    project.pass_tests(**result)
    project.publish("--upload")


@pytest.fixture
def two_releases(project):
    emulated = {"target": "gfx90a", "emulator": "rocjitsu 0.2.0"}
    publish(project, "1.0", ["gfx90a", "gfx942"], gpus=[], emulated=emulated, **LAUNCHED)
    publish(project, "1.1", ["gfx942", "gfx11-generic"], **LAUNCHED)


def choose(page, **choices):
    for name, text in choices.items():
        Select(page.find_element(By.NAME, name)).select_by_visible_text(text)


def shown(page, selector):
    """The texts that a visitor sees."""
    return [each.text for each in page.find_elements(By.CSS_SELECTOR, selector) if each.is_displayed()]


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_a_visitors_choices_give_a_command_that_works(two_releases, visit, tmp_path, installer):
    page = visit()
    choose(page, gpu="MI300X (gfx942)", runtime="ROCm 6.4", python=PYTHON)
    page.find_element(By.CSS_SELECTOR, ".release[open]:not([hidden]) details summary").click()
    [text] = shown(page, f".{installer} code")
    add_to_index(tmp_path / "pypi", "demo_ext", "2.0", "no ROCm")
    assert follow(installer, text, tmp_path / "pypi", tmp_path / "user") == {"demo_ext-1.1+rocm6.4"}


def test_each_wheel_and_gpu_has_its_own_evidence(two_releases, visit):
    page = visit()
    for gpu, python, version, evidence in (
        ("gfx942", PYTHON, "1.1", "ran on hardware"),
        ("gfx942", "3.9", "1.1", "compiled only"),
        ("RX 7600 (gfx1102)", PYTHON, "1.1", "compiled only"),
        ("MI210 (gfx90a)", PYTHON, "1.0", "ran emulated"),
    ):
        choose(page, gpu=gpu, runtime="ROCm 10.0", python=python)
        [command], [cell] = shown(page, ".pip code"), shown(page, "td")
        assert f"demo-ext=={version}+rocm10.0 " in command
        assert cell.startswith(evidence)


def test_a_gpu_without_a_wheel_gets_no_command(two_releases, visit):
    page = visit()
    choose(page, gpu="RX 9070 (gfx1201)")
    assert shown(page, "pre") == []
    assert "No wheel suits gfx1201" in shown(page, "#no-match")[0]


@pytest.mark.parametrize("scripts", [True, False])
def test_it_fits_a_phone_and_needs_no_script(two_releases, visit, scripts):
    page = visit(width=320, scripts=scripts)
    address = visit.url if scripts else "INDEX_ADDRESS"
    assert shown(page, ".pip code") == [
        f"pip install demo-ext==1.1+{label} --extra-index-url {address}/{label}/"
        for label in ("rocm10.0", "rocm6.4")
    ]
    assert bool(shown(page, "form")) == scripts
    assert bool(shown(page, "#placeholder")) != scripts
    assert "MI300X" in " ".join(shown(page, "th"))
    assert page.execute_cdp_cmd("Page.getLayoutMetrics", {})["cssContentSize"]["width"] == 320


def test_text_stays_text(project, visit):
    publish(
        project, "1.0", ["gfx942"], gpus=[], emulated={"target": "gfx942", "emulator": MARKUP}, **LAUNCHED
    )
    page = visit()
    assert MARKUP in " ".join(shown(page, "td"))
    assert page.find_elements(By.TAG_NAME, "img") == []


@pytest.mark.parametrize("commit", COMMITS)
def test_the_wheels_of_a_released_index_are_all_there(project, visit, commit):
    shutil.copytree(RELEASED / commit / "index", project.index, dirs_exist_ok=True)
    project.build("1.0")
    project.publish("--upload", "--only", CELL)
    page = visit()
    choose(page, gpu="gfx90a", runtime="ROCm 10.0")
    assert shown(page, "summary h2") == ["demo-ext 0.9+rocm10.0", "demo-ext 0.8+rocm10.0"]
    assert "does not record which GPUs" in shown(page, ".wheel")[0]


def test_yanked_wheels_and_old_nightlies_are_left_out(project, visit):
    project.configure(rocm=["6.4"], publish={"index": "site"})
    for version in ("0.9", "1.0", *(f"1.1.dev{number}" for number in range(6))):
        project.build(version, only=[CELL])
        project.publish("--upload", "--only", CELL)
    listing = project.index / "rocm6.4/demo-ext/index.html"
    listing.write_text(
        listing.read_text().replace('<a href="demo_ext-1.0', '<a data-yanked href="demo_ext-1.0')
    )
    project.publish("--upload", "--only", CELL)
    versions = [text.split()[1].partition("+")[0] for text in shown(visit(), "summary h2")]
    assert versions == ["0.9", "1.1.dev5", "1.1.dev4", "1.1.dev3", "1.1.dev2", "1.1.dev1"]


def test_someone_elses_front_page_stays(project, visit):
    (project.index / "index.html").write_text("<h1>Our manual</h1>")
    project.build()
    assert "/rocwheel-install.html" in project.publish("--upload")
    assert contents(project.index)["index.html"] == b"<h1>Our manual</h1>"
    assert f"{visit.url}/rocm6.4/" in shown(visit(path="rocwheel-install.html"), ".pip code")[1]
