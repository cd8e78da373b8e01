"""The page in Chromium, judged by the pixels of its canvases."""

import re
import shutil

import pytest

from tests.tools.compare.support import BROKEN, MODEL, SOURCE

playwright = pytest.importorskip("playwright.sync_api")

DESK = {"viewport": {"width": 1000, "height": 900}}
PHONE = {"viewport": {"width": 360, "height": 700}, "is_mobile": True, "has_touch": True, "device_scale_factor": 2}


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        pytest.skip("needs the chromium program")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser, page_file):
    """Opens the page with no network. It must ask for nothing, and raise no error or dialog."""
    events, contexts = [], []

    def call(device, file=page_file):
        contexts.append(browser.new_context(**device, offline=True, permissions=["clipboard-read", "clipboard-write"]))
        page = contexts[-1].new_page()
        page.set_default_timeout(20000)
        for kind in "pageerror", "dialog":
            page.on(kind, lambda event: events.append(event))
        page.on("console", lambda message: message.type != "error" or events.append(message))
        page.on("request", lambda it: it.url.startswith("data:") or it.is_navigation_request() or events.append(it))
        page.goto(file.as_uri())
        return page

    yield call
    for context in contexts:
        context.close()
    assert events == []


_READ = """async (viewer, shares) => {
    const canvas = viewer.querySelector("canvas"), pen = canvas.getContext("2d");
    while (canvas.getAttribute("aria-busy") !== "false") await new Promise(requestAnimationFrame);
    return shares.map(x => [...pen.getImageData(x * canvas.width, 0.51 * canvas.height, 1, 1).data]);
}"""


def colour(viewer, x):
    """Red, green, blue and alpha at a share of the canvas's width, just below its middle."""
    return viewer.evaluate(_READ, [x])[0]


def column(viewer, x):
    """Which of the source's 48 columns is shown there."""
    return colour(viewer, x)[0] / 5


def is_chequered(viewer, x):
    """Nearest-neighbour results keep the chequer's two levels; the plain resize has others between."""
    greens = [each[1] for each in viewer.evaluate(_READ, [x + step / 400 for step in range(12)])]
    return set(greens) <= {64, 164}


def test_names_stay_text_and_the_command_is_copied(visit):
    page = visit(DESK)
    assert page.locator("h1").inner_text() == SOURCE
    assert page.locator("article h3").all_inner_texts() == [BROKEN, MODEL, "blend.onnx"]
    assert "a web page" in page.locator("article .error").first.inner_text()
    assert page.locator("img, b").count() == 0
    page.locator("article button").first.click()
    page.get_by_text("Copied").wait_for()
    assert page.evaluate("navigator.clipboard.readText()") == page.locator("code").first.text_content()


def test_the_wipe_the_keys_and_zoom_and_pan_in_step(visit):
    page = visit(DESK)
    viewer = page.locator(".viewer").first

    def sides():
        return is_chequered(viewer, 0.3), is_chequered(viewer, 0.7)

    assert sides() == (False, True)
    page.keyboard.press("f")
    assert sides() == (True, False)
    box = viewer.locator("canvas").bounding_box()

    def drag(start, end):
        page.mouse.move(box["x"] + start * box["width"], box["y"] + box["height"] / 2)
        page.mouse.down()
        page.mouse.move(box["x"] + end * box["width"], box["y"] + box["height"] / 2)
        page.mouse.up()

    drag(0.5, 0.9)
    assert sides() == (True, True)
    page.keyboard.press("2")
    assert sides() == (False, False)
    page.keyboard.press("m")
    assert colour(viewer, 0.5)[2] == 80

    page.keyboard.press("w")
    viewer.get_by_label("Left side").select_option("0")
    viewer.get_by_label("Right side").select_option("2")
    viewer.get_by_label("Zoom in").click()
    assert [column(viewer, x) for x in (0.1, 0.49, 0.51, 0.9)] == pytest.approx([14, 23, 24, 33], abs=1)
    drag(0.8, 0.55)
    assert [column(viewer, x) for x in (0.1, 0.49, 0.51, 0.9)] == pytest.approx([20, 29, 30, 39], abs=1)
    page.keyboard.press("0")
    assert column(viewer, 0.9) == pytest.approx(43, abs=1)


def test_a_loop_plays_slows_and_steps(visit):
    page = visit(DESK | {"reduced_motion": "reduce"})
    viewer = page.locator(".viewer").last
    viewer.locator("canvas").hover()

    def blues():
        return pytest.approx([colour(viewer, x)[2] for x in (0.25, 0.75)], abs=3)

    assert blues() == [32, 32]
    for _ in range(3):
        page.keyboard.press("ArrowRight")
    assert blues() == [32, 38]
    for _ in range(4):
        viewer.get_by_label("Step back").click()
    assert blues() == [72, 78] and viewer.locator(".frame").inner_text() == "24 of 24"

    viewer.get_by_label("Speed").select_option("0.1")
    viewer.get_by_label("Step on").click()
    page.evaluate("viewers[1].advance(0.6)")
    assert viewer.locator(".frame").inner_text() == "3 of 24"
    page.keyboard.press("Space")
    playwright.expect(viewer.locator(".frame")).not_to_have_text("3 of 24", timeout=20000)


def test_keys_work_the_picture_after_a_list_was_clicked(visit):
    page = visit(DESK | {"reduced_motion": "reduce"})
    viewer = page.locator(".viewer").last
    speed, right = viewer.get_by_label("Speed"), viewer.get_by_label("Right side")
    for frame, (control, keys) in enumerate([(speed, ["ArrowUp", "Enter"]), (right, ["Enter"])], 2):
        control.click()
        for key in *keys, "ArrowRight":
            page.keyboard.press(key)
        assert viewer.locator(".frame").inner_text() == f"{frame} of 24"
    assert (speed.input_value(), right.input_value()) == ("0.5", "1")
    right.focus()
    page.keyboard.press("Space")
    assert viewer.locator(".play").inner_text() == "Pause"

    viewer.get_by_label("Zoom out").focus()
    for key in "Shift+Tab", "Shift+Tab", "ArrowUp":  # With the keyboard alone, a list keeps its keys.
        page.keyboard.press(key)
    assert right.input_value() == "0"


def test_keys_go_to_the_viewer_in_sight_and_a_chosen_side_is_shown(visit):
    page = visit(DESK)
    first, last = page.locator(".viewer").all()
    first.locator("canvas").hover()
    page.mouse.move(2, 400)
    page.mouse.wheel(0, 900)
    page.wait_for_function("() => scrollY >= 850")
    page.keyboard.press("1")
    assert [each.get_by_label("Wipe", exact=True).input_value() for each in (first, last)] == ["0.5", "0"]
    last.get_by_label("Left side").select_option("1")
    assert last.get_by_label("Wipe", exact=True).input_value() == "0.5"


def test_each_step_is_one_frame_of_the_result_and_says_its_origin(visit, upright_page):
    page = visit(DESK | {"reduced_motion": "reduce"}, upright_page)
    viewer, pictures, origins = page.locator(".viewer"), [], []
    page.keyboard.press("2")
    for _ in range(15):
        colour(viewer, 0.5)
        pictures.append(viewer.locator("canvas").evaluate("it => it.toDataURL()"))
        origins.append(viewer.locator(".origin").inner_text())
        page.keyboard.press("ArrowRight")
    assert len(set(pictures)) == 15 and viewer.locator(".frame").inner_text() == "1 of 15"
    assert origins == ["generated" if number % 5 else "source frame" for number in range(18, 33)]


def test_on_a_phone_an_upright_clip_leaves_room_for_controls_and_names(visit, upright_page):
    page = visit(PHONE, upright_page)
    box, session = page.locator("canvas").bounding_box(), page.context.new_cdp_session(page)
    for kind, apart in ("touchStart", 20), ("touchMove", 40), ("touchMove", 80), ("touchEnd", 0):
        points = [{"id": n, "x": 180 + (2 * n - 1) * apart, "y": box["y"] + 100} for n in range(2 * bool(apart))]
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    page.locator("canvas.zoomed").wait_for()
    for control in page.locator(".sides, canvas, .tools").all():
        playwright.expect(control).to_be_in_viewport(ratio=0.99)
    assert page.get_by_label("Right side").bounding_box()["width"] > 270


def test_on_a_phone_all_fits_and_two_fingers_zoom(visit):
    page = visit(PHONE)
    viewer = page.locator(".viewer").first
    assert page.evaluate("[innerWidth, document.documentElement.scrollWidth]") == [360, 360]
    boxes = page.locator("button:visible, select:visible").evaluate_all(
        "all => all.map(it => it.getBoundingClientRect())"
    )
    assert min(min(box["width"], box["height"]) for box in boxes) >= 40
    box, session = viewer.locator("canvas").bounding_box(), page.context.new_cdp_session(page)

    def touch(kind, *shares):
        y = box["y"] + box["height"] / 2
        points = [{"id": n, "x": box["x"] + x * box["width"], "y": y} for n, x in enumerate(shares)]
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})

    assert column(viewer, 0.1) == pytest.approx(4, abs=1)
    touch("touchStart", 0.3, 0.7), touch("touchMove", 0.2, 0.8), touch("touchMove", 0.1, 0.9), touch("touchEnd")
    playwright.expect(viewer.locator(".zoom")).to_have_text(re.compile(r"14\d\d%"), timeout=20000)
    assert column(viewer, 0.1) == pytest.approx(14, abs=1)
    viewer.get_by_text("Fit").tap()
    viewer.locator("canvas:not(.zoomed)").wait_for()
    assert column(viewer, 0.1) == pytest.approx(4, abs=1)
