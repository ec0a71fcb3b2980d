"""The visual order of a sentence's characters, when each is a box of its own."""

import pytest

from webapp.explorer.text_direction import detect_direction, group_by_direction


@pytest.mark.parametrize(
    ("text", "expected_from_left"),
    [
        ("ا ab cd ب", "بabcdا"),
        ("ا 2024 ب", "ب2024ا"),
        ("ا 3.5 12 ب", "ب123.5ا"),
        ("ا Windows 10، ب", "ب،Windows10ا"),
        ("ا 12 ab.", ".ab12ا"),
        ("a ا 12 ب b", "aب12اb"),
        ("12 ab.", "12ab."),
    ],
)
def test_group_by_direction_orders_boxes_like_the_text(text, expected_from_left):
    offsets = [offset for offset, character in enumerate(text) if character != " "]

    runs = group_by_direction(text, offsets, get_offset=int)

    if detect_direction(text) == "rtl":
        runs.reverse()
    offsets_from_left = []
    for run in runs:
        offsets_from_left += run.items if run.direction == "ltr" else reversed(run.items)
    assert "".join(text[offset] for offset in offsets_from_left) == expected_from_left
