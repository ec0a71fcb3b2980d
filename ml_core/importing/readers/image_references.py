"""Resolving the image cell of a table to embedded bytes or a file. No URL is ever fetched."""

import re
import unicodedata
from dataclasses import replace
from functools import cache, partial
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote, urlsplit

from ml_core.core.paths import is_path_allowed
from ml_core.importing.hub_streaming import download_hub_file
from ml_core.importing.image_store import MAX_IMAGE_BYTES, ImageReference
from ml_core.importing.layouts import CAPTION_NUMBER_PATTERN, IMAGE_NAME_PATTERN
from ml_core.importing.read_context import NO_LINE_NUMBER, ReadContext
from ml_core.importing.tabular_readers import convert_to_text

URL_PATTERN = re.compile(r"[a-z][a-z0-9+.-]*://", re.IGNORECASE)
HUB_FILE_PREFIX = "hf://datasets/"
FLICKR_IMAGE_DIRECTORIES = ("Flicker8k_Dataset", "flickr30k-images", "flickr30k_images")
FILE_NAME_LIMIT_BYTES = 255  # file systems raise an error for longer names


def find_image_directories(context: ReadContext) -> list[Path]:
    """Return the directories in which to look up the table's image names, in order.

    Unless `source.images` is set, these are the table's directory, `images`, the directory that
    COCO names after a split, such as `val2017` for `captions_val2017.json`, and Flickr's.
    """
    table_directory = context.path.absolute().parent
    if context.source.images:
        directory = table_directory / Path(context.source.images).expanduser()
        if not is_path_allowed(directory, context.allowed_directories):
            raise context.create_error(
                f"`images` ({context.source.images}) is outside the directories that an admin "
                "has allowed."
            )
        return [directory]
    if context.is_hub_split:
        is_local_repository = context.path.is_absolute()
        return [context.path] if is_local_repository else []

    coco_split = context.path.stem.removeprefix("captions_")
    candidates = [
        table_directory,
        table_directory / "images",
        table_directory / coco_split,
        table_directory.parent / "images",
        table_directory.parent / coco_split,
        table_directory.parent / "images" / coco_split,
        *(table_directory / name for name in FLICKR_IMAGE_DIRECTORIES),
    ]
    return [
        directory
        for directory in candidates
        if directory.is_dir() and is_path_allowed(directory, context.allowed_directories)
    ]


class ImageResolver:
    """Resolves the image cells of one file, whose image files are in `directories`."""

    def __init__(self, context: ReadContext, directories: list[Path]) -> None:
        self._context = context
        self._directories = directories
        self._file_key_prefix = f"{context.path.parent}\0{directories}\0"

    def resolve_image(self, cell: Any, line_number: int = NO_LINE_NUMBER) -> ImageReference:
        """Resolve bytes, a file name, a URL, a COCO image id or a Hugging Face `Image` value."""
        if isinstance(cell, dict):
            if cell.get("bytes"):
                return _create_embedded_reference(cell["bytes"], cell.get("path"), line_number)
            cell = cell.get("path")
        if isinstance(cell, bytes):
            return _create_embedded_reference(cell, None, line_number)

        location = convert_to_text(cell)
        if self._context.is_hub_split and location.startswith(HUB_FILE_PREFIX):
            load_bytes = partial(download_hub_file, self._context, location)
            return ImageReference(location, location, load_bytes)
        if URL_PATTERN.match(location):
            return self._resolve_url(location, line_number)
        return self._create_file_reference(_list_file_names(location), line_number)

    def _resolve_url(self, url: str, line_number: int) -> ImageReference:
        """Resolve a URL that the user downloaded, under its host and path or its file name."""
        self._record_url()
        components = urlsplit(url)
        name = unquote(f"{components.netloc}{components.path}")
        if not any(_is_file(directory, name) for directory in self._directories):
            name = unquote(PurePosixPath(components.path).name).replace("\\", "/")
        reference = self._create_file_reference([name], line_number)
        return replace(reference, url=unquote(url.partition("://")[2]))

    def _create_file_reference(self, names: list[str], line_number: int) -> ImageReference:
        find_file = cache(partial(self._find_file, names))
        return ImageReference(
            name=names[0],
            file_key=self._file_key_prefix + "\0".join(names),
            load_bytes=lambda: self._read_image_file(find_file(), names[0], line_number),
            read_version=lambda: _read_file_version(find_file()),
        )

    def _record_url(self) -> None:
        if not self._context.has_image_urls:
            self._context.has_image_urls = True
            self._context.report.layout += ", by URL"

    def _find_file(self, names: list[str]) -> Path | None:
        """Return the path of the first of `names` that exists, or None."""
        for name in names:
            for directory in self._directories:
                if _is_file(directory, name):
                    return directory / name
        return None

    def _read_image_file(self, file_path: Path | None, name: str, line_number: int) -> bytes | None:
        """Return up to `MAX_IMAGE_BYTES` + 1 bytes of the image `name`, or None without a file."""
        if file_path:
            with file_path.open("rb") as file:
                return file.read(MAX_IMAGE_BYTES + 1)
        is_inside = [is_path_allowed(path / name, [path]) for path in self._directories]
        if self._directories and not any(is_inside):
            raise self._context.create_error(
                f"{name} is outside the table's directory. Set `images` to its directory.",
                line_number,
            )
        return None


def _read_file_version(path: Path | None) -> str:
    if path is None:
        return ""
    status = path.stat()
    return f"{status.st_size} {status.st_mtime_ns}"


def _is_file(directory: Path, name: str) -> bool:
    """Return whether `name` is a file inside `directory`."""
    if len(name.encode()) >= FILE_NAME_LIMIT_BYTES:
        return False
    return is_path_allowed(directory / name, [directory]) and (directory / name).is_file()


def _list_file_names(location: str) -> list[str]:
    """Return the names that the image `location` may have, in order of preference."""
    name = location.replace("\\", "/")
    if name.isdecimal():
        return [f"{int(name):012d}.jpg", f"{name}.jpg"]  # COCO pads an image id with zeros
    if not re.fullmatch(IMAGE_NAME_PATTERN, name):
        return [name, f"{name}.jpg"]
    name = re.sub(f"{CAPTION_NUMBER_PATTERN}$", "", name)
    return [name, unicodedata.normalize("NFD", name)]  # macOS decomposes accents in archives


def _create_embedded_reference(data: bytes, name: str | None, line_number: int) -> ImageReference:
    return ImageReference(name or f"row {line_number}", file_key=None, load_bytes=lambda: data)
