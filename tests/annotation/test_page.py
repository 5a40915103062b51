"""The labelling page in Chromium, and its main path in Firefox."""

import threading
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from annotation.firefox_driver import open_firefox
from annotation.page_driver import TIMEOUT_MS, PageDriver, find_program
from annotation.scenes import CAR, GROUND, ROOF, generate_car_scene, generate_roof_scene
from playwright.sync_api import expect, sync_playwright

import fewpoint
from fewpoint import FewpointError
from fewpoint.annotation.export import ExportSnapshot
from fewpoint.annotation.server import AnnotationServer
from fewpoint.datasets.synthetic import generate_room, generate_village, sample_clicks

from support import compute_miou, read_labels, run_command, strip_labels

CHROMIUM_FLAGS = ["--enable-unsafe-swiftshader", "--disable-background-networking", "--disable-component-update"]
VIEWPORT = {"width": 900, "height": 560}
SCENE = generate_roof_scene()
CLICKED_SCENE = SCENE.with_labels(sample_clicks(SCENE.labels, 3))
NAMES = {GROUND: "ground", ROOF: "roof"}
IS_ROOF = SCENE.labels == ROOF
X, Y, _ = SCENE.xyz.T

expect.set_options(timeout=TIMEOUT_MS)


@pytest.fixture(scope="module")
def playwright():
    with sync_playwright() as instance:
        yield instance


@pytest.fixture(scope="module")
def chromium(playwright):
    with playwright.chromium.launch(executable_path=find_program("chromium"), args=CHROMIUM_FLAGS) as browser:
        yield browser


@pytest.fixture(scope="module")
def shared_tab(chromium):
    """A new tab starts a renderer process and compiles the shaders, which takes longer than most tests."""
    return chromium.new_page(viewport=VIEWPORT)


@pytest.fixture
def open_page(chromium, shared_tab, open_session):
    """Return a function that opens a tab: on a new session if given a cloud, and otherwise on the last one."""
    servers, drivers = [], []
    with ExitStack() as stack:

        def open_page(cloud=None, page_options=None, **options):
            is_new_session = cloud is not None or options
            if is_new_session:
                servers.append(stack.enter_context(AnnotationServer(open_session(cloud, **options))))
            if is_new_session and not page_options:
                page = shared_tab
                stack.callback(page.unroute_all)
                stack.callback(page.goto, "about:blank")
            else:
                page = stack.enter_context(chromium.new_page(**{"viewport": VIEWPORT} | (page_options or {})))
            drivers.append(PageDriver(page, servers[-1]))
            if options.get("load", True):
                drivers[-1].wait_until_idle()
            return drivers[-1]

        yield open_page
    assert not [error for driver in drivers for error in driver.errors]


def run_main_path(driver):
    markup_name = "<img src=x onerror=alert(1)>"
    driver.add_classes("ground", markup_name)
    assert driver.get_class_names() == ["ground", markup_name]
    assert driver.evaluate("() => document.images.length") == 0
    driver.press_keys("t")
    driver.drag_through([0, 0, 3])
    driver.press_keys("1")
    driver.drag_through([7, 0, 0])
    driver.press_keys("b")
    driver.drag_through([-7, -5, 0], [-7, 5, 0])
    driver.press_keys("n", "2", "z", "Escape", "f")
    assert (driver.get_labels()[IS_ROOF] >= 0).sum() == 1
    driver.export()

    ground_class, roof_class = driver.session.state.classes.values()
    assert np.mean(read_labels("out.laz") == np.where(IS_ROOF, roof_class.code, ground_class.code)) > 0.95
    screen = driver.capture_screen()
    for label_class, position in ((ground_class, [5, 6, 0]), (roof_class, [1.5, 1.5, 3])):
        x, y = map(round, driver.get_pixel(position))
        actual = np.median(screen[y - 8 : y + 8, x - 8 : x + 8], axis=(0, 1))
        expected = np.array(list(bytes.fromhex(label_class.colour[1:])))
        assert actual / actual.max() == pytest.approx(expected / expected.max(), abs=0.05)  # but for the shading


def test_main_path_in_chromium(open_page):
    run_main_path(open_page(strip_labels(SCENE)))
    run_command("segment scan.laz --model out.laz.model -o again.laz")


def test_main_path_in_firefox(open_session):
    with AnnotationServer(open_session(strip_labels(SCENE))) as server, open_firefox(server) as driver:
        assert driver.evaluate("() => document.getElementById('error-text').textContent") == ""
        driver.wait_until_idle()
        run_main_path(driver)


def test_correct_stroke_beside_clicks_keeps_the_score(open_page, truth):
    driver = open_page(truth.with_labels(sample_clicks(truth.labels, 5)))
    previous_score = compute_miou(driver.get_drawn_codes(), truth.labels)
    roof_position = truth.xyz[np.argmax(np.where(truth.labels == ROOF, truth.xyz[:, 2], -np.inf))]
    driver.page.locator("#classes li", has=driver.page.locator(f'.code[value="{ROOF}"]')).locator(".activate").click()
    driver.press_keys("t", "b")
    driver.drag_through(roof_position)
    is_painted = driver.get_labels() == ROOF
    assert is_painted.sum() > 30 and np.mean(truth.labels[is_painted] == ROOF) > 0.95
    assert compute_miou(driver.get_drawn_codes(), truth.labels) > previous_score - 2


def test_export_of_tiles_equals_the_screen_and_resuming_keeps_the_options(open_page, monkeypatch):
    """As for a large survey, the prediction is made for groups of voxels, and a preview precedes it."""
    monkeypatch.setattr("fewpoint.methods.fused.supervoxels._choose_group_size", lambda *_: 2.0)
    monkeypatch.setattr("fewpoint.annotation.preview.PREVIEW_SUPERVOXEL_COUNT", 200)
    Path("out").mkdir()
    fewpoint.write("a.laz", SCENE[X < 0])
    fewpoint.write("b.laz", SCENE[X >= 0])
    outputs = {Path(name): Path("out", name) for name in ("a.laz", "b.laz")}
    driver = open_page(outputs=outputs, fresh=True, names=NAMES)
    driver.press_keys("t", "1")
    driver.drag_through([-7, 0, 0])
    driver.press_keys("2")
    driver.drag_through([-1, 0, 3])
    drawn_codes = driver.get_drawn_codes()
    driver.export()
    assert np.array_equal(np.append(read_labels("out/a.laz"), read_labels("out/b.laz")), drawn_codes)
    assert np.mean(read_labels("out/b.laz") == SCENE.labels[X >= 0]) > 0.9

    driver.session.close()
    resumed = open_page(outputs=outputs)
    assert resumed.get_class_names() == ["ground", "roof"]
    assert np.sum(resumed.get_labels() >= 0) == 2
    assert np.array_equal(resumed.get_drawn_codes(), drawn_codes)


def test_click_corrects_the_similar_points_of_a_prediction(open_page):
    """The model takes the roof for water."""
    fewpoint.Segmenter().fit(SCENE.with_labels(np.where(IS_ROOF, 9, GROUND))).save("a.model")
    driver = open_page(strip_labels(SCENE), model="a.model", names=NAMES)
    initial_codes = driver.get_drawn_codes()
    assert np.mean(initial_codes[IS_ROOF] == 9) > 0.95
    driver.press_keys("t", "2")
    for position in ([-2, -2, 3], [2, -1, 3], [0, 2, 3]):
        driver.drag_through(position)
    assert np.mean(driver.get_drawn_codes()[IS_ROOF] == ROOF) > 0.7
    assert np.array_equal(driver.get_drawn_codes() == GROUND, initial_codes == GROUND)


def test_check_steps_through_wrong_regions_and_relabels_one(open_page, truth):
    roof_position = truth.xyz[np.argmax(np.where(truth.labels == ROOF, truth.xyz[:, 2], -np.inf))]
    is_wrong = (truth.labels == ROOF) & (np.linalg.norm(truth.xyz - roof_position, axis=1) < 3)
    driver = open_page(truth.with_labels(np.where(is_wrong, GROUND, truth.labels)), names=NAMES)
    driver.click_element("#check")
    for _ in range(5):
        if "of ground" in driver.page.inner_text("#review-text"):
            break
        driver.press_keys("n")
    assert driver.session.revision == 0
    driver.press_keys("Enter", "Escape")
    assert np.mean(driver.get_labels()[is_wrong] == ROOF) > 0.8
    assert np.mean(driver.get_labels()[~is_wrong] == truth.labels[~is_wrong]) > 0.999
    expect(driver.page.locator("#review")).to_be_hidden()


def test_objects_of_the_file_and_of_a_class_get_their_own_colors(open_page):
    cloud = SCENE[~IS_ROOF | (np.abs(X) > 1.5)]
    is_roof = cloud.labels == ROOF
    driver = open_page(cloud.with_attribute("instance", is_roof.astype(np.uint32)), names=NAMES)

    def count_roof_colors():
        screen = driver.capture_screen()
        pixels = [map(round, driver.get_pixel([x, 0, 3])) for x in (-2.2, 2.2)]
        west, east = (np.median(screen[y - 4 : y + 4, x - 4 : x + 4], axis=(0, 1)) for x, y in pixels)
        assert min(np.ptp(west), np.ptp(east)) > 40  # not the grey of no object
        return 1 + (np.abs(west / west.max() - east / east.max()).max() > 0.2)

    driver.page.select_option("#color-mode", "objects")
    driver.press_keys("t", "2")
    assert count_roof_colors() == 1
    driver.click_element("#count-objects")
    expect(driver.page.locator("#hint")).to_have_text("Objects of roof: 2.")
    assert count_roof_colors() == 2


def test_find_similar_shows_the_other_cars_and_accepts_them_as_one_edit(open_page):
    street = generate_car_scene()
    driver = open_page(strip_labels(street), names={CAR: "car"})

    def is_drawn_as_match(position):
        x, y = map(round, driver.get_pixel(position))
        red, green, _ = np.median(driver.capture_screen()[y - 3 : y + 3, x - 3 : x + 3], axis=(0, 1))
        return red > 2 * green

    driver.press_keys("t")
    driver.drag_through(np.array([0, 0, 1.45]))
    driver.click_element("#find-similar")
    assert is_drawn_as_match([21, 0, 1.45])
    assert not is_drawn_as_match([10, 8, 5])
    driver.page.fill("#search-similarity", "255")
    expect(driver.page.locator("#search-text")).to_have_text("0 points look like car")
    driver.press_keys("Escape")
    assert np.sum(driver.get_labels() == CAR) == 1

    driver.click_element("#find-similar")
    driver.press_keys("Enter")
    expect(driver.page.locator("#search")).to_be_hidden()
    assert np.mean(driver.get_drawn_codes()[street.labels == CAR] == CAR) > 0.9
    assert set(driver.get_labels()[street.labels != CAR]) == {-1}
    driver.press_keys("z")
    assert np.sum(driver.get_labels() == CAR) == 1


def test_selection_tools_take_the_whole_visible_surface(open_page):
    driver = open_page(SCENE, names=NAMES | {9: "water"})
    driver.press_keys("t", "3")

    def get_selection(tool_key, *positions):
        driver.press_keys(tool_key)
        driver.drag_through(*positions)
        is_selected = driver.get_labels() == 9
        driver.press_keys("z")
        return is_selected

    is_selected = get_selection("x", [-2, -2, 3], [2, 2, 3])
    assert is_selected[IS_ROOF & (np.abs(X) < 1.9) & (np.abs(Y) < 1.9)].all()
    assert not is_selected[~IS_ROOF].any()
    is_selected = get_selection("b", [-2, 0, 3], [2, 0, 3])
    assert is_selected[IS_ROOF & (np.abs(X) < 2) & (np.abs(Y) < 0.4)].all()
    assert not is_selected[~IS_ROOF].any()
    is_selected = get_selection("l", [4, 4, 0], [9, 4, 0], [4, 9, 0])
    assert is_selected[(X > 4.1) & (Y > 4.1) & (X + Y < 12.8)].all()
    assert not is_selected[X + Y > 13.2].any()
    is_selected = get_selection("s", [0, 0, 3])
    assert is_selected[IS_ROOF].mean() > 0.95
    assert not is_selected[~IS_ROOF].any()

    driver.page.check("#include-occluded")
    driver.click_element("#classes li:nth-child(2) .lock")
    is_selected = get_selection("x", [-2, -2, 3], [2, 2, 3])
    assert is_selected[~IS_ROOF & (np.abs(X) < 1.9) & (np.abs(Y) < 1.9)].all()
    assert not is_selected[IS_ROOF].any()


def test_section_shows_and_selects_only_its_slab(open_page):
    driver = open_page(SCENE, names=NAMES | {9: "water"})
    driver.press_keys("3", "t", "p")
    driver.drag_through([-8, 0, 0], [8, 0, 0])
    driver.press_keys(".", "x")
    driver.drag_through([-9, 0, -0.5], [9, 0, 0.5])
    width = float(driver.page.inner_text("#section-width-value"))
    is_in_slab = ~IS_ROOF & (np.abs(X) < 8) & (np.abs(Y - width) < width / 2)
    assert np.sum((driver.get_labels() == 9) != is_in_slab) < 0.05 * is_in_slab.sum()
    driver.press_keys("Escape")
    expect(driver.page.locator("#section-bar")).to_be_hidden()


@pytest.mark.parametrize("hiding_method", ["class", "height"])
def test_eraser_takes_all_that_is_shown_and_nothing_else(open_page, hiding_method):
    driver = open_page(SCENE)
    if hiding_method == "class":
        driver.page.uncheck("#classes li:nth-child(2) .visible")
    else:
        driver.page.fill("#max-height", "0.5")
    driver.press_keys("t", "e")
    driver.drag_through([-2, 0, 0], [2, 0, 0])
    is_erased = driver.get_labels() < 0
    radius = 14 / (driver.get_pixel([1, 0, 0])[0] - driver.get_pixel([0, 0, 0])[0])
    assert is_erased[~IS_ROOF & (np.abs(X) < 2) & (np.abs(Y) < 0.9 * radius)].all()
    assert not is_erased[IS_ROOF].any()


def test_export_names_the_points_that_will_change(open_page):
    is_unlabelled = X > 8
    driver = open_page(SCENE.with_labels(np.where(is_unlabelled, -1, SCENE.labels)), names=NAMES)
    driver.press_keys("t", "2")
    driver.drag_through([-7, 0, 0])
    driver.click_element("#export")
    counts = driver.page.locator("#export-counts td:last-child").all_inner_texts()
    assert counts == [f"{count:,}" for count in (np.sum(~is_unlabelled) - 1, 1, is_unlabelled.sum(), 0)]
    expect(driver.page.locator("#export-transitions")).to_contain_text("no label → ground (2)")
    driver.click_element("#export-cancel")
    driver.click_element("#fill")
    Path("out.laz").write_bytes(b"other")
    driver.click_element("#export")
    expect(driver.page.locator("#export-protected")).to_contain_text("out.kept-1.laz")
    driver.click_element("#export-confirm")
    assert np.array_equal(read_labels("out.laz") < 0, is_unlabelled)
    assert Path("out.kept-1.laz").read_bytes() == b"other"


def test_room_opens_cut_and_an_aerial_ply_opens_whole(open_page):
    for name, cloud in {"aerial": generate_village(1, size=40, density=3), "room": generate_room(0, 60)}.items():
        fewpoint.write(f"{name}.ply", cloud)
        driver = open_page(outputs={Path(f"{name}.ply"): Path(f"{name}-out.ply")})
        assert (driver.page.input_value("#max-height") == "1") == (name == "aerial")
        assert driver.page.is_visible("#cut-bar") == (name == "room")
    driver.press_keys("h")
    assert driver.page.input_value("#max-height") == "1"
    driver.press_keys("h")
    driver.click_element("#export")
    expect(driver.page.locator("#export-hidden")).to_be_visible()


def test_loading_and_exporting_show_progress_and_lose_no_edit(open_page, monkeypatch):
    can_continue = threading.Event()

    def delay_function(function):
        return lambda *arguments: can_continue.wait(TIMEOUT_MS / 1000) and function(*arguments)

    monkeypatch.setattr("fewpoint.annotation.scene.find_room_cut_height", delay_function(lambda _: None))
    monkeypatch.setattr(ExportSnapshot, "write_scan", delay_function(ExportSnapshot.write_scan))
    driver = open_page(CLICKED_SCENE, load=False)
    loader = threading.Thread(target=driver.session.load_points)
    loader.start()
    expect(driver.page.locator("#tasks")).to_contain_text("Reading")
    expect(driver.page.locator("#point-count")).to_contain_text(f"{len(SCENE):,}")
    can_continue.set()
    loader.join()
    driver.session.start_predicting()
    driver.wait_until_idle()

    can_continue.clear()
    driver.click_element("#export")
    driver.page.click("#export-confirm")
    expect(driver.page.locator("#tasks")).to_contain_text("Exporting")
    driver.page.mouse.click(*driver.get_pixel([7, 0, 0]))
    expect(driver.page.locator("#undo")).to_be_enabled()
    driver.page.reload()
    expect(driver.page.locator("#classes .count").first).to_have_text("4")
    can_continue.set()
    expect(driver.page.locator("#hint")).to_contain_text("Wrote out.laz")


def test_tabs_stay_in_step_and_undo_only_their_own_edits(open_page):
    first, second = open_page(CLICKED_SCENE), open_page()
    first.drag_through([7, 0, 0])
    expect(second.page.locator("#classes .count").first).to_have_text("4")
    second.press_keys("z")
    expect(second.page.locator("#error")).to_contain_text("another open tab")
    first.press_keys("z")
    expect(second.page.locator("#classes .count").first).to_have_text("3")


def test_failed_save_stays_visible_and_a_saved_edit_is_not_called_unsaved(open_page, monkeypatch):
    def fail_to_append(_):
        raise FewpointError("No space left on device")

    driver = open_page(CLICKED_SCENE)
    driver.press_keys("n")
    with monkeypatch.context() as patch:
        patch.setattr(driver.session.workspace.edit_log, "append_record", fail_to_append)
        driver.press_keys("1", "n")
    expect(driver.page.locator("#question")).to_be_visible()
    expect(driver.page.locator("#error")).to_contain_text("Not saved: No space")
    driver.click_element("#dismiss-error")
    driver.press_keys("Escape")

    driver.page.route("**/api/{read_label_updates,wait_for_status}", lambda route: route.abort())
    driver.page.mouse.click(*driver.get_pixel([0, 0, 0]))
    expect(driver.page.locator("#hint")).to_contain_text("has stopped")
    expect(driver.page.locator("#undo")).to_be_enabled()
    expect(driver.page.locator("#error")).to_be_hidden()


def test_suggested_point_is_visible_and_only_an_answer_labels_it(open_page):
    """Every unlabelled point is green, and lies under a roof."""
    is_covered = ~IS_ROOF & (np.abs(X) < 2) & (np.abs(Y) < 2)
    colors = np.where(is_covered[:, None], [0, 1, 0], SCENE.rgb)
    driver = open_page(fewpoint.PointCloud(SCENE.xyz, colors, np.where(is_covered, -1, SCENE.labels)))
    driver.press_keys("t")
    box = driver.page.locator("#cloud").bounding_box()
    for _ in range(2):
        driver.press_keys("n")
        red, green, blue = driver.capture_screen()[int(box["y"] + box["height"] / 2), int(box["x"] + box["width"] / 2)]
        assert green > 200 and max(red, blue) < 30
    driver.click_element("#classes li:nth-child(2) .name")
    driver.drag_through([0, 0, 0])
    assert driver.session.revision == 0
    driver.click_element("#answers button")
    assert np.sum(driver.get_labels()[is_covered] == GROUND) == 1


def test_class_list(open_page):
    driver = open_page(SCENE, names=NAMES | {9: "water", 10: "rail"})
    row = driver.page.locator("#classes li:nth-child(2)")
    row.locator(".name").dblclick()
    driver.page.keyboard.type("house")
    driver.press_keys("Enter")
    row.locator(".code").fill("12")
    driver.press_keys("Enter")
    assert driver.get_active_class_name() == "house"
    assert np.array_equal(driver.get_labels() == 12, IS_ROOF)

    row.locator(".name").dblclick()
    driver.page.keyboard.type("Water")
    driver.press_keys("Enter")
    expect(driver.page.locator("#error")).to_contain_text("another class has")
    row.locator(".name").dblclick()
    driver.page.keyboard.type("barn")
    driver.press_keys("Escape")
    assert driver.get_class_names() == ["ground", "house", "water", "rail"]

    row.locator(".visible").uncheck()
    driver.drag_through([7, 0, 0])
    expect(driver.page.locator("#hint")).to_contain_text("house is hidden")
    assert driver.session.revision == 2

    row.locator(".remove").click()
    driver.wait_until_idle()
    for press in (driver.page.mouse.down, driver.page.mouse.up):  # the second half of a slow double click
        press(click_count=2)
    driver.wait_until_idle()
    assert driver.get_class_names() == ["ground", "water", "rail"]


def test_escape_and_undo_cancel_a_drag_and_redo_restores(open_page):
    driver = open_page(CLICKED_SCENE)
    driver.press_keys("t", "b")
    driver.drag_through([-7, -5, 0], [-7, 5, 0])
    painted_labels = driver.get_labels()
    for key in ("Escape", "z"):
        driver.start_drag([7, -5, 0], [7, 5, 0])
        driver.press_keys(key)
        driver.finish_drag()
        assert np.array_equal(driver.get_labels(), painted_labels)
    driver.press_keys("Control+z")
    assert np.array_equal(driver.get_labels(), CLICKED_SCENE.labels)
    driver.press_keys("Control+Shift+z")
    assert np.array_equal(driver.get_labels(), painted_labels)


def test_each_mode_of_a_labelled_file_has_its_own_look_and_legend(open_page):
    intensity = (X * 100 + 1000).astype(np.uint16)
    driver = open_page(fewpoint.PointCloud(SCENE.xyz, SCENE.rgb, np.where(X > 4, -1, SCENE.labels), intensity))
    views, legends = [], set()
    for mode in ("result", "labels", "changes", "confidence", "colour", "intensity", "height"):
        driver.page.select_option("#color-mode", mode)
        driver.wait_until_idle()
        view = driver.capture_screen()[150:400, 400:800]
        assert all(np.mean(np.abs(view - other).max(axis=2) > 20) > 0.05 for other in views), mode
        views.append(view)
        legends.add(driver.page.inner_text("#legend strong"))
    assert len(legends) == len(views)


def test_low_high_resolution_display(open_page):
    page_options = {"viewport": {"width": 1366, "height": 650}, "device_scale_factor": 2}
    driver = open_page(generate_roof_scene(300), page_options, names={code: f"class {code}" for code in range(2, 22)})
    row_height = driver.page.locator("#classes li").first.bounding_box()["height"]
    assert driver.page.locator("#classes").bounding_box()["height"] >= 10 * row_height
    expect(driver.page.locator("#export")).to_be_in_viewport(ratio=1)
    canvas = driver.page.locator("#cloud")
    expect(canvas).to_have_attribute("width", f"{2 * canvas.bounding_box()['width']:.0f}")


def test_zooming_in_loads_full_detail_within_the_point_budget(open_page, monkeypatch):
    monkeypatch.setattr("fewpoint.annotation.octree.NODE_POINT_COUNT", 100)
    monkeypatch.setattr("fewpoint.annotation.octree.MAX_LEAF_POINT_COUNT", 300)
    monkeypatch.setattr("fewpoint.annotation.scene.NODE_POINT_COUNT", 100)
    driver = open_page(CLICKED_SCENE)
    get_selection = """() => {
        const { store, scene } = window.application;
        store.update({ pointBudget: 2000 });
        const { nodes, coverage } = scene.selection;
        return [nodes.reduce((sum, node) => sum + node.summary.point_count, 0), coverage];
    }"""
    driver.press_keys("t")
    point_count, coverage = driver.page.evaluate(get_selection)
    assert 1000 < point_count <= 2000 and coverage < 0.5
    driver.page.mouse.move(*driver.get_pixel([6, 6, 0]))
    driver.page.mouse.wheel(0, -800)
    driver.press_keys("c")
    point_count, coverage = driver.page.evaluate(get_selection)
    assert point_count <= 2000 and coverage == 1
