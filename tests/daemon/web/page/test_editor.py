"""Drawing zones, lines and masks with a mouse, a finger and the keyboard."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.daemon.web.page.browser import (
    DESKTOP,
    LANDSCAPE,
    PHONE,
    address,
    button,
    go_to,
    hold,
    on_both_screens,
    wait_for_live_image,
)
from tests.daemon.web.page.site import CAMERA, LABEL, SHAPES, ZONE, ZONE_POINTS

TRIANGLE = [(0.1, 0.1), (0.6, 0.1), (0.4, 0.4)]
CORNER = [(0.8, 0.1), (1, 0.1), (0.9, 0.3)]
LINE = [(0.5, 0.2), (0.5, 0.9)]
ADDED_ZONE = "zones.added = [[0, 0], [0.2, 0], [0, 0.2]]\n"


def near(points):
    return [pytest.approx(point, abs=0.008) for point in points]


class Editor:
    def __init__(self, site, page, has_touch):
        self.site = site
        self.page = page
        self.has_touch = has_touch
        self.names = page.locator(".shape-list button")
        self.state = page.locator(".save-state")
        wait_for_live_image(page)

    def press(self, *names):
        for name in names:
            button(self.page, name).click()

    def position(self, point):
        frame = self.page.locator(".frame").bounding_box()
        return frame["x"] + min(point[0], 0.995) * frame["width"], frame["y"] + point[1] * frame["height"]

    def tap(self, *points):
        tap = self.page.touchscreen.tap if self.has_touch else self.page.mouse.click
        for point in points:
            tap(*self.position(point))

    def drag(self, start, end):
        if self.has_touch:
            session = self.page.context.new_cdp_session(self.page)
            for kind, points in ("touchStart", [start]), ("touchMove", [end]), ("touchEnd", []):
                touches = [dict(zip("xy", self.position(point), strict=True)) for point in points]
                session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": touches})
        else:
            self.page.mouse.move(*self.position(start))
            self.page.mouse.down()
            self.page.mouse.move(*self.position(end), steps=3)
            self.page.mouse.up()

    def draw(self, kind, points):
        self.press(f"Add {kind}")
        self.tap(*points)
        if kind != "line":
            self.press("Finish")

    def save(self):
        """Returns each saved shape's corners, by name. All masks are under the empty name."""
        self.press("Save")
        expect(self.state).to_have_text("These shapes are in effect.")
        shapes = self.site.shapes()
        masks = [shape["points"] for shape in shapes if shape["kind"] == "mask"]
        return {shape["name"]: shape["points"] if shape["name"] else masks for shape in shapes}

    def rename(self, name):
        self.page.get_by_label("Name", exact=True).fill(name)


@pytest.fixture
def open_editor(site, visit):
    def open_page(screen=DESKTOP):
        page = visit(address("setup", camera=CAMERA), screen)
        return Editor(site, page, "has_touch" in screen)

    yield open_page
    site.undo_changes()


@on_both_screens
def test_drawn_shapes_take_effect_at_once_and_the_config_file_stays(site, open_editor, screen):
    editor = open_editor(screen)
    floor = [(0.1, 0.3), (0.9, 0.3), (0.9, 0.95), (0.1, 0.95)]
    editor.draw("zone", floor)
    editor.rename(ZONE)
    editor.press("Save")
    expect(editor.state).to_contain_text(f"two zones are named {ZONE}")
    editor.rename("front step")
    editor.page.get_by_label("Minimum stay").fill("0.5")
    editor.draw("line", LINE)
    editor.press("Swap in and out")
    editor.draw("mask", CORNER)
    saved = {ZONE: ZONE_POINTS, "front step": near(floor), "line1": near(LINE[::-1]), "": [near(CORNER)]}
    assert editor.save() == saved
    assert site.shapes()[1]["dwell"] == 0.5
    site.wait_until(lambda: "front step" in site.get("objects", camera=CAMERA)[0]["zones"], "the new zone")
    expect(editor.page.locator(".saving")).to_contain_text("override the config file's", use_inner_text=True)
    assert site.config.read_text() == site.config_text

    editor.press("Use the config file's")
    expect(editor.page.locator(".saving .note")).to_be_hidden()
    assert [shape["name"] for shape in site.shapes()] == [ZONE]
    editor.press("Undo")
    expect(editor.names).to_have_text([ZONE, "front step", "line1", "Mask 1"])


def test_save_keeps_the_labels_of_zones_and_lines(site, open_editor):
    site.reload(f'{SHAPES}lines.gate = {{ labels = ["car"], points = [[0, 0.2], [1, 0.2]] }}\n')
    editor = open_editor()
    editor.press(ZONE)
    editor.page.get_by_role("checkbox", name=LABEL).check()
    editor.save()
    assert [shape["labels"] for shape in site.shapes()] == [[LABEL], ["car"]]


def test_a_draft_survives_reloads_and_every_step_can_be_undone(site, open_editor):
    editor = open_editor(PHONE)
    editor.draw("line", LINE)
    editor.press("Add zone")
    editor.tap(*TRIANGLE[:2])
    editor.page.reload()
    wait_for_live_image(editor.page)
    editor.tap(TRIANGLE[2])
    editor.press("Finish")

    go_to(editor.page, "Review")
    site.reload(SHAPES + ADDED_ZONE)
    editor.page.go_back()
    everything = [ZONE, "line1", "zone1", "added"]
    expect(editor.names).to_have_text(everything)
    editor.press("Discard changes")
    expect(editor.names).to_have_text([ZONE, "added"])
    editor.page.reload()
    editor.press("Undo")
    expect(editor.names).to_have_text(everything)

    editor.press("line1")
    button(editor.page, "Delete").dblclick()
    expect(editor.names).to_have_text([ZONE, "zone1", "added"])
    editor.press("Undo", "Redo", "Undo")
    expect(editor.names).to_have_text(everything)
    assert editor.save()["zone1"] == near(TRIANGLE)


def test_a_double_click_closes_a_shape_and_keeps_every_corner(open_editor):
    editor = open_editor()
    square = [(0.1, 0.1), (0.4, 0.1), (0.4, 0.4), (0.1, 0.4)]
    for clicked, double_clicked in (square[:3], square[3]), (square, square[0]), (square, square[3]):
        editor.press("Add mask")
        editor.tap(*clicked)
        editor.page.mouse.dblclick(*editor.position(double_clicked))
        expect(editor.page.locator(".surface.drawing")).to_have_count(0)
    assert editor.save()[""] == [near(square)] * 3


def test_a_finger_closes_a_shape_near_its_first_corner(open_editor):
    editor = open_editor(PHONE)
    editor.press("Add mask")
    editor.tap(*TRIANGLE, (0.14, 0.14))
    expect(editor.page.locator(".surface.drawing")).to_have_count(0)
    expect(editor.page.locator(".handle.mask:not(.minor)")).to_have_count(3)


def test_pressing_delete_again_never_turns_from_a_corner_to_the_shape(open_editor):
    editor = open_editor()
    editor.tap((0.001, 0.5))
    for _ in range(3):
        editor.page.keyboard.press("Delete")
    expect(editor.page.locator("#toast")).to_contain_text("A zone needs 3 corners")
    expect(editor.page.locator(".handle:not(.minor)")).to_have_count(3)


def test_an_unfinished_shape_is_not_saved_or_dropped(open_editor):
    editor = open_editor()
    editor.press("Add zone")
    editor.tap(*TRIANGLE[:2])
    editor.press("Save")
    expect(editor.state).to_contain_text("Not saved: zone1 is unfinished")
    editor.tap(TRIANGLE[2])
    assert editor.save().keys() == {ZONE, "zone1"}


def test_a_rename_carries_a_rule_along_and_a_deletion_asks_first(site, open_editor):
    assert site.api.put("rules/step", {"cameras": [CAMERA], "zones": [ZONE]}).status in (200, 201)
    editor = open_editor()
    editor.press(ZONE)
    editor.rename("porch")
    editor.save()
    assert site.get("rules/step")["settings"]["zones"] == ["porch"]

    editor.press("Delete", "Save")
    expect(editor.page.get_by_role("dialog")).to_contain_text("The alert rule step uses")
    editor.press("Cancel")
    expect(editor.state).to_contain_text("Not saved yet")
    assert len(site.shapes()) == 1
    editor.press("Save", "Go ahead")
    expect(editor.state).to_have_text("No shapes yet.")
    assert [rule["name"] for rule in site.get("rules")] == ["night"]


def test_two_browsers_that_each_draw_a_zone1_both_keep_theirs(open_editor):
    first, second = open_editor(), open_editor(PHONE)
    first.draw("zone", TRIANGLE)
    second.draw("zone", CORNER)
    first.save()
    expect(second.page.locator(".clash")).to_contain_text("saved zone zone1. Your version is kept as zone2")
    expect(second.names.and_(second.page.locator("[aria-pressed=true]"))).to_have_text("zone2")
    assert second.save() == {ZONE: ZONE_POINTS, "zone1": near(TRIANGLE), "zone2": near(CORNER)}
    expect(second.page.locator(".clash")).to_be_empty()

    # Undo takes back only one's own steps.
    expect(first.names).to_have_text([ZONE, "zone1", "zone2"])
    first.press(*["Undo"] * 5)
    expect(first.names).to_have_text([ZONE, "zone2"])


def test_a_save_that_comes_a_moment_too_late_overwrites_nothing(site, open_editor):
    editor = open_editor()
    editor.drag((0.001, 0.5), (0.2, 0.4))
    held = hold(editor.page, "**/shapes")
    with editor.page.expect_request(lambda request: request.method == "PUT"):
        editor.press("Save")
    expect(editor.state).to_have_text("Saving…")
    site.reload(SHAPES.replace("0.5", "0.7"))
    held[-1].continue_()
    expect(editor.state).to_contain_text("Not saved: someone else has just saved")
    editor.page.unroute_all(behavior="ignoreErrors")
    expect(editor.page.locator(".clash")).to_contain_text("Your version is kept")
    assert sorted(points[0] for points in editor.save().values()) == near([(0, 0.7), (0.2, 0.4)])


def test_a_draft_of_the_first_release_is_still_there(open_editor):
    editor = open_editor()
    base = [{"kind": "zone", "name": ZONE, "points": ZONE_POINTS, "dwell": 0, "labels": []}]
    line = {"kind": "line", "name": "gate", "points": [list(each) for each in LINE], "dwell": 0, "labels": []}
    stored = json.dumps({"shapes": [*base, line], "base": base, "past": [base], "future": []})
    editor.page.evaluate(
        "([key, text]) => localStorage.setItem(key, text)", [f"sightd draft {CAMERA}", stored]
    )
    editor.page.reload()
    assert editor.save() == {ZONE: ZONE_POINTS, "gate": near(LINE)}


def test_two_tabs_share_one_draft(open_editor):
    first = open_editor()
    page = first.page.context.new_page()
    page.goto(first.page.url)
    second = Editor(first.site, page, False)
    first.draw("zone", TRIANGLE)
    expect(second.names).to_have_text([ZONE, "zone1"])
    second.draw("line", LINE)
    expect(first.names).to_have_text([ZONE, "zone1", "line1"])
    page.close()
    first.page.reload()
    expect(first.names).to_have_text([ZONE, "zone1", "line1"])


def test_shapes_are_drawn_and_changed_with_the_keyboard_alone(site, open_editor):
    editor = open_editor()
    page = editor.page

    def type_keys(keys):
        for key in keys.split():
            page.keyboard.press(key)
            assert page.evaluate("document.activeElement !== document.body"), key

    def activate(name):
        for _ in range(40):
            if button(page, name).evaluate("(button) => button === document.activeElement"):
                return type_keys("Enter")
            page.keyboard.press("Tab")
        return pytest.fail(f"Tab does not reach {name}")

    activate("Add zone")
    type_keys("Space Shift+ArrowRight Space Shift+ArrowUp Space Shift+ArrowLeft Space Backspace Enter")
    type_keys("Space ArrowLeft + ArrowDown Space Space + Delete")
    activate("Add line")
    type_keys("Space Shift+ArrowUp Space")
    activate("Add mask")
    type_keys("Space Escape")
    for name in "line1", "Delete", "Undo", "Discard changes":
        activate(name)
    type_keys("Control+z")
    activate("Save")
    expect(editor.state).to_have_text("These shapes are in effect.")
    expect(button(page, "Save")).to_be_focused()
    assert [shape["points"] for shape in site.shapes()[1:]] == [
        near([(0.495, 0.5), (0.523, 0.505), (0.55, 0.5), (0.55, 0.45)]),
        near([(0.5, 0.45), (0.5, 0.4)]),
    ]


@pytest.mark.parametrize("screen", [DESKTOP, PHONE, LANDSCAPE], ids=["desktop", "phone", "landscape"])
def test_a_door_sized_zone_is_drawn_and_its_corners_moved_added_and_removed(open_editor, screen):
    editor = open_editor(screen)
    for element in editor.page.locator(".frame"), editor.page.locator(".toolbar"):
        expect(element).to_be_in_viewport(ratio=0.999)
    door = [(0.3, 0.1), (0.34, 0.1), (0.34, 0.4), (0.3, 0.4), (0.3, 0.15)]  # 13 px apart on the phone
    editor.press("Add zone")
    editor.tap(*door)
    editor.drag(door[2], (0.5, 0.4))
    editor.press("Finish")
    editor.drag((0.42, 0.25), (0.6, 0.2))
    editor.tap(door[4])
    editor.press("Remove corner")
    assert editor.save()["zone1"] == near([*door[:2], (0.6, 0.2), (0.5, 0.4), door[3]])


@on_both_screens
def test_masks_are_numbered_and_the_chosen_one_is_highlighted(open_editor, screen):
    editor = open_editor(screen)
    editor.draw("mask", TRIANGLE)
    editor.draw("mask", CORNER)
    expect(editor.page.locator(".surface .caption.mask")).to_have_text(["Mask 1", "Mask 2"])
    editor.tap((0.38, 0.22))
    expect(button(editor.page, "Mask 1")).to_have_attribute("aria-pressed", "true")
    editor.press("Mask 2")
    expect(editor.page.locator("polygon.selected")).to_have_attribute("points", re.compile(r"^0\.(8|79)"))
    editor.press("Delete")
    assert editor.save()[""] == [near(TRIANGLE)]
