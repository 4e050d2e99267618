import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sightd.models.errors import SightdError
from sightd.pipeline.datasets import read_dataset
from tests.support.label_files import (
    BOXES,
    EXPORTS,
    LABELS,
    ONE,
    TWO,
    boxes_of,
    export,
    write,
    write_photos,
    write_yolo,
)


def label_files(root):
    return [file for file in sorted(root.rglob("*")) if file.suffix in (".json", ".xml", ".txt", ".yaml")]


@pytest.mark.parametrize("kind", EXPORTS)
def test_every_format_gives_the_same_boxes_from_its_file_or_its_folder(tmp_path, kind, monkeypatch):
    file = export(kind, tmp_path / "set")
    monkeypatch.chdir(tmp_path / "set")
    for path in (file, tmp_path / "set", tmp_path, Path(), file.relative_to(tmp_path / "set")):
        dataset = read_dataset(path, "train", "cat")
        assert boxes_of(dataset) == BOXES
        assert (dataset.label, dataset.origin) == ("cat", f"{kind} labels, no splits")
        assert dataset.samples[0].load().shape == (100, 200)


@pytest.mark.parametrize("kind", EXPORTS)
def test_files_saved_on_windows_give_the_same_boxes(tmp_path, kind):
    export(kind, tmp_path)
    for file in label_files(tmp_path):
        file.write_text("\ufeff" + file.read_text().replace("\n", " \r\n\r\n"))
    (tmp_path / "images/a b.JPG").rename(tmp_path / "images/A B.jpg")
    assert sorted(boxes_of(read_dataset(tmp_path, "train")).values()) == sorted(BOXES.values())


def test_several_classes_are_listed_unless_one_is_picked(tmp_path):
    export("YOLO", tmp_path, {"a.png": [("cat", 1, 2, 3, 4), ("cat", 5, 6, 7, 8), ("dog", 9, 9, 9, 9)]})
    for label in (None, "cow"):
        with pytest.raises(SightdError, match=r"--label: cat \(2\), dog \(1\)"):
            read_dataset(tmp_path, "train", label)
    assert boxes_of(read_dataset(tmp_path, "train", "DOG")) == {"a.png": [[9, 9, 18, 18]]}
    assert read_dataset(tmp_path / "labels", "test", default_label="cat").label == "cat"


def test_a_class_that_differs_only_in_case_is_pointed_out(tmp_path, caplog):
    export("LabelMe", tmp_path, {"a.png": [("cat", 1, 2, 3, 4), ("Cat", 5, 6, 7, 8)]})
    assert boxes_of(read_dataset(tmp_path, "train", "cat")) == {"a.png": [[1, 2, 4, 6]]}
    assert "'cat' and 'Cat' are two classes" in caplog.text


def test_a_class_is_one_however_it_was_typed(tmp_path):
    names = ["caf\u00e9 sign", "cafe\u0301  sign ", "caf\u00e9\u00a0sign\0"]
    export("COCO", tmp_path, {"a.png": [(name, x, 2, 3, 4) for x, name in enumerate(names)]})
    for label in (None, names[1]):
        dataset = read_dataset(tmp_path, "train", label)
        assert (dataset.label, len(dataset.samples[0].boxes)) == (names[0], 3)


@pytest.mark.parametrize("kind", ["COCO", "Pascal VOC", "imglab"])
def test_ignored_regions_are_those_of_the_class_and_of_no_class(tmp_path, kind):
    objects = [("cat", 0, 0, 5, 5), ("dog", 0, 0, 6, 6)]
    ignored = [("cat", 0, 0, 7, 7, True), ("dog", 0, 0, 8, 8, True), ("crowd", 0, 0, 9, 9, True)]
    [photo] = read_dataset(export(kind, tmp_path, {"a.png": objects + ignored}), "train", "cat").samples
    assert (photo.boxes[:, 2].tolist(), photo.ignored[:, 2].tolist()) == ([5], [7, 9])


@pytest.mark.parametrize(
    ("line", "yaml"),
    [
        ("1 0.1 0.2 0.3 0.2 0.2 0.6", ""),
        ("1\t0,2\t0,4\t0,2\t0,4", ""),
        ("1 0.1,0.2 0.3,0.2 0.2,0.6,", ""),
        ("1.0, 0.2, 0.4, 0.2, 0.4, 0.93", ""),
        ("1 0.2 0.4 0.2 0.4 0.9 0.9 0.8 0.8", "kpt_shape: [2, 2]"),
        ("1 0.2 0.4 0.2 0.4 0.87 1", ""),
        ("1 0.2 0.4 0.2 0.4 0.87 31", ""),
        ("1 0.2 0.4 0.2 0.4 1 0.87", ""),
        ("1 0.2 0.4 0.2 0.4 0.2 0.3 2 0 0 0 0.15 0.5 1 0.25 0.5 2", ""),
        ("1 0.2 0.4 0.2 0.4 0.2 0.3 2", ""),
        ("1 0.1 0.2 0.3 0.2 0.3 0.6 0.1 0.6", ""),
    ],
    ids=[
        "polygon",
        "decimal commas",
        "pairs",
        "confidence",
        "declared keypoints",
        "first track",
        "later track",
        "track before confidence",
        "keypoints",
        "one keypoint",
        "oriented box",
    ],
)
def test_yolo_lines(tmp_path, line, yaml):
    write(export("YOLO", tmp_path, ONE), f"names: [dog, cat]\n{yaml}")
    write(tmp_path / "labels/1.txt", line)
    assert boxes_of(read_dataset(tmp_path, "train")) == {"1.png": [[20, 20, 60, 60]]}


def test_yolo_lines_with_the_confidence_before_the_box_are_refused(tmp_path):
    export("YOLO", tmp_path, ONE)
    write(tmp_path / "labels/1.txt", "1 0.6 0.5 0.4 0.2 0.4\n1 0.93 0.2 0.4 0.2 0.4")
    with pytest.raises(SightdError, match="line 2: the confidence seems to come before the box"):
        read_dataset(tmp_path, "train")


@pytest.mark.parametrize(
    ("kind", "name", "old", "new", "message"),
    [
        ("YOLO", "labels/a b.txt", "1 1.0", "7 1.0", r"a b\.txt, line 2: there is no class number 7"),
        ("YOLO", "labels/a b.txt", "1 1.0", "1", r"a b\.txt, line 2: expected a class"),
        ("YOLO", "labels/a b.txt", "1 1.0", "1 nan", r"a b\.txt, line 2: .*'nan', not a number"),
        ("YOLO", "labels/a b.txt", "1 1.0", "1 200", r"a b\.txt, line 2: 200 is not a fraction"),
        ("YOLO", "data.yaml", "]", "", r"data\.yaml is not valid YAML.*line 1"),
        ("OpenCV", "info.txt", "png 1", "png 2", r"info\.txt, line 2: a count of 2 needs 8"),
        ("OpenCV", "info.txt", "été", "hiver", r"info\.txt, line 2: cannot find the photo.*hiver"),
        ("COCO", "annotations/all.json", '"bbox"', '"box"', r"all\.json, annotations\[0\]: bbox"),
        ("COCO", "annotations/all.json", '"images":', "", r"all\.json is not valid JSON.*line 2"),
        ("COCO", "annotations/all.json", '"height": 100', '"height": 300', r"200x300, but .* is 200x100"),
        ("COCO", "annotations/all.json", '"images"', '"shapes"', r"found no labels in .*all\.json"),
        ("Pascal VOC", "Annotations/a b.xml", "<xmin>180</xmin>", "", r"b\.xml, object 2: xmin is missing"),
        ("imglab", "set.xml", "</images>", "", r"set\.xml is not valid XML.*line 5"),
    ],
)
def test_an_unusable_line_is_named(tmp_path, kind, name, old, new, message):
    export(kind, tmp_path)
    write(tmp_path / name, (tmp_path / name).read_text().replace(old, new))
    with pytest.raises(SightdError, match=message):
        read_dataset(tmp_path, "train")


def test_an_empty_box_is_skipped_and_named(tmp_path, caplog):
    file = export("OpenCV", tmp_path, ONE | {"2.png": [("cat", 5, 5, 0, 9), ("cat", 300, 5, 9, 9)]})
    assert boxes_of(read_dataset(file, "train"))["2.png"] == []
    assert caplog.text.count("info.txt, line 2: skipped") == 2


def test_labels_that_cover_few_of_the_photos_are_pointed_out(tmp_path, caplog):
    write_photos(tmp_path, ["one/a.png", "other/b.png", "other/c.png"])
    write(tmp_path / "one/info.txt", "a.png 1 0 0 9 9")
    assert len(read_dataset(tmp_path, "train").samples) == 1
    assert "info.txt cover only 1 of the 3 photos" in caplog.text


def test_two_files_that_label_one_photo_are_not_added_up(tmp_path):
    shutil.copy(export("COCO", tmp_path), tmp_path / "old.json")
    with pytest.raises(SightdError, match="both label"):
        read_dataset(tmp_path, "train")


@pytest.mark.parametrize("kind", EXPORTS)
def test_damaged_labels_give_a_result_or_a_one_line_error(tmp_path, kind):
    export(kind, tmp_path)
    originals = {file: file.read_bytes() for file in label_files(tmp_path)}
    junk = st.sampled_from(
        [b"", b"[", b"{}", b"null", b"-", b"9e99", b'"', b"\n", b"\0", b"\xff", b": ", b"/"]
    )

    @settings(max_examples=60, deadline=None, derandomize=True, database=None)
    @given(st.sampled_from(list(originals)), st.floats(0, 1), st.integers(0, 6), junk)
    def check(file, where, length, insert):
        data, at = originals[file], int(where * len(originals[file]))
        file.write_bytes(data[:at] + insert + data[at + length :])
        try:
            assert all(np.isfinite(photo.boxes).all() for photo in read_dataset(tmp_path, "train").samples)
        except SightdError as error:
            assert "\n" not in str(error)
        finally:
            file.write_bytes(data)

    check()


def test_crops_are_named_after_their_folder(tmp_path):
    write_photos(tmp_path / "cats", ["train/1.png", "train/2.png", "test/3.png"], (30, 20))
    write(tmp_path / "cats/README.txt", "My cats")
    dataset = read_dataset(tmp_path / "cats", "train")
    assert boxes_of(dataset) == {"1.png": [[0, 0, 30, 20]], "2.png": [[0, 0, 30, 20]]}
    assert (dataset.label, dataset.is_crops) == ("cats", True)
    assert read_dataset(tmp_path / "cats/train", "train", "tiger").label == "tiger"

    write_photos(tmp_path / "dogs", ["train/4.png"])
    assert list(boxes_of(read_dataset(tmp_path, "train", "dogs"))) == ["4.png"]


def edit_json(file, change):
    document = json.loads(file.read_text())
    change(document)
    file.write_text(json.dumps(document))


@pytest.mark.parametrize(
    "keypoints",
    ["0.6 0.5", "0.6 0.5 0.65 0.7 0.55 0.7", "0.6 0.5 0.93 0.65 0.7 0.88", "0.6 0.5 0.93 0.65 0.7 0.88 0.9"],
)
def test_yolo_lines_that_may_be_keypoints_or_a_polygon_are_refused(tmp_path, keypoints):
    export("YOLO", tmp_path, ONE)
    write(tmp_path / "labels/1.txt", f"1 0.6 0.6 0.2 0.4 {keypoints}")
    with pytest.raises(SightdError, match=r"1\.txt, line 1: .*kpt_shape"):
        read_dataset(tmp_path, "train")


def test_a_yolo_triangle_that_ends_on_the_border_is_a_polygon_like_its_neighbours(tmp_path):
    export("YOLO", tmp_path, ONE)
    write(tmp_path / "labels/1.txt", "1 0.1 0.2 0.3 0.2 0.2 1\n1 0.1 0.2 0.3 0.2 0.2 0.6")
    assert boxes_of(read_dataset(tmp_path, "train")) == {"1.png": [[20, 20, 60, 100], [20, 20, 60, 60]]}


def test_yolo_label_files_without_a_photo_are_named(tmp_path, caplog):
    export("YOLO", tmp_path, ONE)
    write(tmp_path / "labels/classes.txt", "dog\ncat\n")
    read_dataset(tmp_path, "train")
    assert not caplog.text
    write_yolo(tmp_path / "labels", TWO, ["dog", "cat"])
    write_yolo(tmp_path / "labels/night", {"3.png": []}, [])
    assert list(boxes_of(read_dataset(tmp_path, "train"))) == ["1.png"]
    assert f"not used: {tmp_path}/labels/2.txt, {tmp_path}/labels/night/3.txt\n" in caplog.text


@pytest.mark.parametrize("kind", EXPORTS)
def test_a_repeated_box_counts_once(tmp_path, kind, caplog):
    export(kind, tmp_path, {"1.png": ONE["1.png"] * 2})
    assert boxes_of(read_dataset(tmp_path, "train")) == {"1.png": [[50, 50, 70, 60]]}
    assert "repeats an earlier box" in caplog.text


@pytest.mark.parametrize("kind", EXPORTS)
def test_a_box_that_was_dragged_backwards(tmp_path, kind):
    export(kind, tmp_path, {"1.png": [("cat", 70, 60, -20, -10)]})
    assert boxes_of(read_dataset(tmp_path, "train")) == {"1.png": [[50, 50, 70, 60]]}


def test_a_dataset_of_only_empty_boxes_says_so(tmp_path):
    export("COCO", tmp_path, {"1.png": [("cat", 5, 5, 0, 9)]})
    with pytest.raises(SightdError, match="every box is empty"):
        read_dataset(tmp_path, "test")


@pytest.mark.parametrize("kind", ["COCO", "Pascal VOC", "YOLO", "CVAT"])
def test_previews_with_the_photos_names_are_passed_over(tmp_path, kind):
    export(kind, tmp_path, ONE)
    if kind == "Pascal VOC":
        (tmp_path / "images").rename(tmp_path / "JPEGImages")
    write_photos(tmp_path / "AnnotationsVisualization", ONE)
    [sample] = read_dataset(tmp_path, "train").samples
    assert "Visualization" not in sample.name


@pytest.mark.parametrize(
    ("kind", "name", "old", "new", "box"),
    [
        (
            "COCO",
            "annotations/all.json",
            '"iscrowd"',
            '"attributes": {"rotation": 90}, "iscrowd"',
            [55, 45, 65, 65],
        ),
        ("CVAT", "annotations.xml", "<box", '<box rotation="270"', [55, 45, 65, 65]),
        ("CVAT", "annotations.xml", "<box", '<box rotation="45"', [49.393, 44.393, 70.607, 65.607]),
        (
            "Pascal VOC",
            "Annotations/1.xml",
            "<bndbox>",
            "<attributes><attribute><name>rotation</name><value>90</value></attribute></attributes><bndbox>",
            [55, 45, 65, 65],
        ),
        ("Label Studio", "project.json", '"rotation": 0', '"rotation": 90', [40, 50, 50, 70]),
    ],
)
def test_a_rotated_box_becomes_the_box_around_it(tmp_path, kind, name, old, new, box):
    export(kind, tmp_path, ONE)
    write(tmp_path / name, (tmp_path / name).read_text().replace(old, new))
    assert read_dataset(tmp_path, "train").samples[0].boxes[0] == pytest.approx(box, abs=1e-3)


@pytest.mark.parametrize(
    ("masks", "attributes", "objects"), [(2, {}, 2), (1, {"occluded": False}, 2), (1, {}, 1)]
)
def test_cvats_masks_are_objects_and_cocos_crowds_are_not(tmp_path, masks, attributes, objects):
    def make_masks(document):
        for row in document["annotations"][:masks]:
            row |= {"iscrowd": 1, "segmentation": {"counts": [0, 9], "size": [100, 200]}}
            row["attributes"] = attributes

    edit_json(export("COCO", tmp_path, {"a.png": LABELS["a b.JPG"]}), make_masks)
    [sample] = read_dataset(tmp_path, "train").samples
    assert (len(sample.boxes), len(sample.ignored)) == (objects, 2 - objects)


@pytest.mark.parametrize(
    "shape",
    [
        '<polygon label="cat" points="50,50;70,52;60,60"/>',
        '<ellipse label="cat" cx="60" cy="55" rx="5" ry="10" rotation="90"/>',
        '<mask label="cat" rle="0, 200" left="50" top="50" width="20" height="10"/>',
    ],
)
def test_cvats_shapes(tmp_path, shape):
    others = '<tag label="night"/><points label="nose" points="1,1"/>'
    image = f'<image name="1.png">{shape}{others}</image>'
    write(export("CVAT", tmp_path, ONE), f"<annotations>{image}</annotations>")
    assert boxes_of(read_dataset(tmp_path, "train")) == {"1.png": [[50, 50, 70, 60]]}


@pytest.mark.parametrize(
    ("shape", "points"), [("polygon", [[50, 50], [70, 52], [60, 70]]), ("circle", [[60, 60], [66, 68]])]
)
def test_labelmes_shapes(tmp_path, shape, points):
    shapes = [
        {"label": "cat", "shape_type": shape, "points": points},
        {"label": "nose", "shape_type": "point", "points": [[1, 1]]},
    ]
    edit_json(export("LabelMe", tmp_path, ONE) / "1.json", lambda document: document.update(shapes=shapes))
    assert boxes_of(read_dataset(tmp_path, "train")) == {"1.png": [[50, 50, 70, 70]]}


def test_a_skipped_label_studio_task_is_not_an_empty_photo(tmp_path):
    file = export("Label Studio", tmp_path, ONE | TWO)
    edit_json(file, lambda tasks: tasks[1].update(annotations=[{"result": [], "was_cancelled": True}]))
    assert list(boxes_of(read_dataset(tmp_path, "train"))) == ["1.png"]


@pytest.mark.parametrize("kind", ["COCO", "Pascal VOC", "LabelMe"])
def test_fractions_in_a_format_of_pixels_are_refused(tmp_path, kind):
    export(kind, tmp_path, {"a.png": [("cat", 0.1, 0.2, 0.3, 0.6)]})
    with pytest.raises(SightdError, match="fractions of the photo, but must be in pixels"):
        read_dataset(tmp_path, "test")


def test_a_networks_label_picks_the_class_that_is_spelled_with_a_space(tmp_path):
    export("COCO", tmp_path, {"a.png": [("Traffic light", 1, 1, 9, 9), ("cat", 5, 5, 9, 9)]})
    assert read_dataset(tmp_path, "test", default_label="traffic_light").label == "Traffic light"


@pytest.mark.parametrize(
    "line",
    [
        "1 0.1 0.2 0.3 0.2 0.3 0.6 0.1 0.6 0.9 1",
        "1 0.1 0.2 0.3 0.2 0.3 0.6 0.1 0.6 0.9 2",
        "1 0.2 0.4 0.2 0.4 0.2 0.3 2 0.2 0.5 2 0.9 1",
        "1 0.2 0.4 0.2 0.4 0.2 0.3 2 0.2 0.5 2\n1 0.7 0.7 0.1 0.2" + " 0.7 0.7 2" * 4,
    ],
    ids=["first track", "second track", "tracked keypoints", "keypoints of two lengths"],
)
def test_yolos_other_columns_are_not_taken_for_a_polygons_points(tmp_path, line):
    export("YOLO", tmp_path, ONE)
    write(tmp_path / "labels/1.txt", line)
    with pytest.raises(SightdError, match=r"1\.txt, line 1: "):
        read_dataset(tmp_path, "train")


@pytest.mark.parametrize("bbox", [None, [], [0, 0, 0, 0]])
def test_a_coco_polygon_without_a_box_gives_one(tmp_path, bbox):
    polygons = [[10, 10, 50, 10, 50, 40], [20, 60, 30, 60, 30, 90]]
    file = export("COCO", tmp_path, ONE)
    edit_json(file, lambda document: document["annotations"][0].update(bbox=bbox, segmentation=polygons))
    assert boxes_of(read_dataset(tmp_path, "train")) == {"1.png": [[10, 10, 50, 90]]}


@pytest.mark.parametrize(
    ("kind", "name", "old", "new"),
    [
        ("COCO", "annotations/all.json", '"bbox"', '"angle": 0.5, "bbox"'),
        ("Pascal VOC", "Annotations/1.xml", "</bndbox>", "<angle>0.5</angle></bndbox>"),
    ],
)
def test_an_unknown_tools_angle_is_refused_unless_it_is_zero(tmp_path, kind, name, old, new):
    export(kind, tmp_path, ONE)
    text = (tmp_path / name).read_text()
    write(tmp_path / name, text.replace(old, new.replace("0.5", "0")))
    assert len(read_dataset(tmp_path, "train").samples) == 1
    write(tmp_path / name, text.replace(old, new))
    with pytest.raises(SightdError, match="cannot tell how its angle turns the box"):
        read_dataset(tmp_path, "train")
