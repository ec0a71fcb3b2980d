"""Classifying files by name."""

import bz2
import gzip
import lzma
from collections.abc import Callable
from pathlib import Path
from typing import Any

DECOMPRESSORS: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".xz": lzma.open,
    ".bz2": bz2.open,
}
ARCHIVE_SUFFIXES = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.xz", ".tar.bz2")
IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff"}
DATA_SUFFIXES = {
    *("", ".txt", ".tokens", ".raw"),
    *(".tsv", ".tab", ".csv", ".json", ".jsonl", ".parquet", ".xlsx"),
    *(".conll", ".conllu", ".iob", ".iob2", ".bio"),
    *(".tar", ".gnt", ".token"),
    *(".train", ".dev", ".devtest", ".test"),
}
# Any other suffix is read if the file's path names a language, as `train.de` and `sw/a.tok` do.
NON_DATA_SUFFIXES = {
    *(".md", ".rst", ".pdf", ".doc", ".docx", ".html", ".xml", ".bib", ".log"),
    *(".py", ".pyc", ".ipynb", ".sh", ".yaml", ".yml", ".toml", ".lock"),
    *(".zip", ".tgz", ".7z", ".rar", ".xls", ".arrow", ".npy", ".pkl", ".bin", ".svg"),
}
# What to do with a binary file that no reader supports, by its suffix.
UNSUPPORTED_FORMAT_REMEDIES = {
    **dict.fromkeys([".xls", ".xlsb", ".ods"], "Save it as .xlsx or .csv."),
    **dict.fromkeys([".pdf", ".doc", ".docx", ".odt"], "Export its text as a .txt file."),
    **dict.fromkeys([".7z", ".rar", ".zst"], "Unpack it, or repack it as .zip or .tar.gz."),
    **dict.fromkeys([".arrow", ".feather", ".npy", ".pkl"], "Save it as .parquet or .csv."),
}
INSPECTED_BYTES = 4096

HIDDEN_PREFIXES = (".", "__macosx", "~$")  # of lowercase file names


def get_format_suffix(path: Path) -> str:
    """Return the lowercase suffix of `path` without compression: `.tsv` for `dev.TSV.gz`."""
    if path.suffix.lower() in DECOMPRESSORS:
        path = path.with_suffix("")
    return path.suffix.lower()


def has_image_suffix(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def describe_unsupported_format(path: Path, encoding: str) -> str:
    """Return an error message if `path` is a binary file that no reader supports, or else ""."""
    suffix = path.suffix.lower()
    if suffix not in UNSUPPORTED_FORMAT_REMEDIES or not path.is_file():
        return ""
    with path.open("rb") as file:
        head = file.read(INSPECTED_BYTES).decode(encoding, errors="replace")
    if "\0" not in head and not head.startswith("%PDF"):  # some .xls files are plain text
        return ""
    return f"{suffix} files cannot be read. {UNSUPPORTED_FORMAT_REMEDIES[suffix]}"
