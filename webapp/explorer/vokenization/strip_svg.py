"""Strips as one SVG file, with their images embedded. Lengths are in pixels."""

import base64
from collections.abc import Sequence
from typing import Any

from django.template.loader import render_to_string

from ml_core.core.ranges import divide_rounding_up
from webapp.explorer.vokenization.strips import Strip, Subword

MAX_COLUMNS = 14
CELL_WIDTH = 84
CELL_HEIGHT = 104  # a square image, and a line of text below it
TITLE_HEIGHT = 24
TITLE_CHARACTER_WIDTH = 8
STRIP_GAP = 12


def render_strips_svg(strips: Sequence[Strip]) -> str:
    """Return a figure with `strips` below each other, each with its title and link numbers."""
    column_count = max(1, min(MAX_COLUMNS, max(len(strip.subwords) for strip in strips)))
    titles = []
    cells = []
    top = 0
    for strip in strips:
        if strip.title:
            titles.append({"y": top, "text": strip.title})
            top += TITLE_HEIGHT
        cells += _lay_out_cells(strip, column_count, top)
        top += divide_rounding_up(len(strip.subwords), column_count) * CELL_HEIGHT + STRIP_GAP
    title_width = max(len(strip.title) for strip in strips) * TITLE_CHARACTER_WIDTH
    context = {
        "width": max(column_count * CELL_WIDTH, title_width),
        "height": top - STRIP_GAP,
        "titles": titles,
        "cells": cells,
    }
    return render_to_string("explorer/vokenization/strip.svg", context)


def _lay_out_cells(strip: Strip, column_count: int, top: int) -> list[dict[str, Any]]:
    is_right_to_left = strip.direction == "rtl"
    cells = []
    for index, subword in enumerate(_order_subwords_for_display(strip)):
        row, column = divmod(index, column_count)
        if is_right_to_left:
            column = column_count - 1 - column
        jpeg = strip.source.index.get_thumbnail(subword.card.id) if subword.card else b""
        cell = {
            "x": column * CELL_WIDTH,
            "y": top + row * CELL_HEIGHT,
            "text": subword.text,
            "link_number": subword.link_number,
            "jpeg": base64.b64encode(jpeg).decode(),
        }
        cells.append(cell)
    return cells


def _order_subwords_for_display(strip: Strip) -> list[Subword]:
    """Return the subwords along the strip's direction: a run in the other direction is reversed."""
    subwords = []
    for run in strip.runs:
        run_subwords = [subword for word in run.items for subword in word.subwords]
        if run.direction != strip.direction:
            run_subwords.reverse()
        subwords.extend(run_subwords)
    return subwords
