import io
import shutil
import socket
import time
from contextlib import closing

import numpy as np
import pytest
import torch
from PIL import Image

import gsst
from gsst.errors import GsstError
from gsst.viewer.live import LiveView
from python_tests.scene.made_scenes import ball, ring

viser = pytest.importorskip("viser")

# Made on import, before any fixture seeds. Some draws leave a hole just where a test looks.
torch.manual_seed(0)
RED, BLUE = ball((0.0, 0, 0.8), 1.0, 300, (1.0, 0, 0)), ball((0.0, 0, 0.8), 1.0, 300, (0.0, 0, 1))


def test_it_serves_on_loopback_quietly_and_frees_its_port(capsys):
    with LiveView(RED, ring(), port=0) as live:
        host, port = live.url.removeprefix("http://").split(":")
        assert host == "127.0.0.1" and not live.watched
        with LiveView(RED, ring(), port=int(port)) as second:
            assert second.url != live.url
    assert capsys.readouterr().out == ""
    socket.create_server((host, int(port))).close()


def test_a_host_that_is_no_address_is_refused_at_once():
    with pytest.raises(GsstError, match="another host"):
        LiveView(RED, ring(), host="a..b")


def test_only_pages_from_this_machine_may_connect():
    from websockets.exceptions import InvalidStatus
    from websockets.sync.client import connect

    options = {"subprotocols": [f"viser-v{viser.__version__}"], "proxy": None}
    with LiveView(RED, ring(), port=0) as live:
        address = live.url.replace("http", "ws")
        for origin in (live.url, "http://localhost:9000"):
            with connect(address, origin=origin, **options) as page:
                assert page.recv(timeout=30)
        for origin in ("https://example.com", "http://localhost.example.com", "null"):
            with pytest.raises(InvalidStatus, match="403"), connect(address, origin=origin, **options):
                pass


def wait_for(page, looks_right):
    """Waits until two pixels, left and right of the ball's middle, look right."""
    deadline = time.monotonic() + 60
    while True:
        shot = np.asarray(Image.open(io.BytesIO(page.screenshot())).convert("RGB")).astype(int)
        left, right = shot[shot.shape[0] // 2 + 45, [shot.shape[1] // 2 - 25, shot.shape[1] // 2 + 25]]
        if looks_right(left, right):
            return
        assert time.monotonic() < deadline, f"the page still shows {left} and {right}"
        page.wait_for_timeout(300)


def hues(*channels):
    return lambda *pixels: all(
        2 * pixel[at] > pixel.sum() + 100 for pixel, at in zip(pixels, channels, strict=True)
    )


def test_the_page_in_a_browser(tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or pytest.skip("needs chromium on the PATH")
    name = "<img src=x onerror=alert(1)> {1+1} **b**.ply"
    gsst.save(BLUE, tmp_path / name)
    flags = ["--disable-background-networking", "--disable-quic", "--enable-unsafe-swiftshader"]
    with (
        gsst.view(tmp_path / name, before=RED, cameras=ring(), port=0) as live,
        playwright.sync_playwright() as driver,
        closing(driver.chromium.launch(executable_path=chromium, args=flags)) as browser,
    ):
        page, problems = browser.new_page(viewport={"width": 800, "height": 400}), []
        page.set_default_timeout(60_000)
        page.on("pageerror", problems.append)
        page.on("dialog", problems.append)
        page.goto(live.url)

        def texts():
            return [box.input_value() for box in page.locator("input:disabled").all()]

        def show(choice):
            page.get_by_label("Show", exact=True).filter(visible=True).click()
            page.get_by_role("option", name=choice).click()

        wait_for(page, hues(2, 2))
        assert live.watched and name in texts()
        show("Before")
        wait_for(page, hues(0, 0))
        show("Split")
        wait_for(page, hues(0, 2))

        live.update(ball((0.0, 0, 0.8), 1.0, 500, (0.0, 1, 0)), "step 7 of 9")
        wait_for(page, hues(0, 1))
        assert "step 7 of 9" in texts()
        page.get_by_label("Depth", exact=True).click()
        wait_for(page, lambda left, right: min(left[0], right[0], 2 * left[1]) > 200)

        page.mouse.move(200, 200)
        page.mouse.down(button="right")
        page.mouse.move(5, 200, steps=2)
        page.mouse.up(button="right")
        wait_for(page, lambda left, right: left.sum() + right.sum() < 30)  # panned off the ball
        assert not problems
