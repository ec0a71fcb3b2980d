"""Storing each distinct image of a corpus once, and reporting the unusable ones."""

import hashlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from ml_core.core.images import ImageErrorReason, InvalidImageError, validate_image
from ml_core.corpora.writer import open_image_writer
from ml_core.errors import UserError
from ml_core.importing.read_context import ReadContext, Row, Rows, SkipReason
from ml_core.importing.restored_images import RestoredImages, delete_superseded_images
from ml_core.importing.result_cache import ResultCache, StoreResult, compute_digest
from ml_core.pipeline.saved_state import StateCheckpoints

MAX_IMAGE_BYTES = 100 * 2**20
MAX_REPORTED_IMAGES = 1000
LOAD_BATCH_SIZE = 128
LOAD_THREAD_COUNT = 8

SKIP_REASONS = {
    ImageErrorReason.MISSING: SkipReason.MISSING_IMAGE,
    ImageErrorReason.BROKEN: SkipReason.BROKEN_IMAGE,
    ImageErrorReason.OVERSIZED: SkipReason.OVERSIZED_IMAGE,
}


@dataclass(frozen=True)
class ImageReference:
    """An image that a row refers to, which is loaded on demand.

    Attributes:
        file_key: Equal for references to the same file. None for bytes embedded in the row.
        load_bytes: Returns the encoded image, or None if its file does not exist.
        url: The URL, without its scheme, from which the user downloaded the file.
        read_version: Returns a value that changes when the file is replaced.
    """

    name: str
    file_key: str | None
    load_bytes: Callable[[], bytes | None]
    url: str | None = None
    read_version: Callable[[], str] = lambda: ""

    @property
    def batch_key(self) -> str | int:
        """Identifies the image within a batch, where the captions of one image share an object."""
        return self.file_key or id(self)

    def read_resume_key(self) -> str | None:
        """Return the key under which a later attempt finds the image, if its file is unchanged."""
        return f"resume\0{self.file_key}\0{self.read_version()}" if self.file_key else None


class ImageStore:
    """Writes the images of the corpus in `directory`, deduplicated by content."""

    def __init__(self, directory: Path, checkpoints: StateCheckpoints | None = None) -> None:
        self.image_count = 0
        self._hasher = hashlib.sha256()
        self._writer = open_image_writer(directory)
        self._cache = ResultCache.create()
        self._checkpoints = checkpoints
        self._restored: RestoredImages | None = None
        if checkpoints and checkpoints.restored:
            self._restored = RestoredImages(checkpoints.restored.path)

    @property
    def fingerprint(self) -> str:
        """A hash of the stored images' bytes, in order."""
        return self._hasher.hexdigest()

    def store_images(self, context: ReadContext, rows: Rows) -> Rows:
        """Yield `rows`, with the `ImageReference` in their first value replaced by an index.

        Rows with an unusable image are skipped. If that is all of them, a UserError is raised.
        """
        has_usable_image = False
        first_failure: tuple[str, ImageErrorReason] | None = None
        with ThreadPoolExecutor(LOAD_THREAD_COUNT) as executor:
            while batch := list(islice(rows, LOAD_BATCH_SIZE)):
                self._save_checkpoint_if_due()
                images = [row.values[0] for row in batch]
                results = self._store_batch(context, images, executor)
                for row, image, result in zip(batch, images, results, strict=True):
                    if isinstance(result, ImageErrorReason):
                        context.record_skipped_row(SKIP_REASONS[result])
                        first_failure = first_failure or (image.name, result)
                    else:
                        has_usable_image = True
                        self._validate_url(context, image)
                        yield Row((result, *row.values[1:]), row.language, row.split)
        if first_failure and not has_usable_image:
            raise _create_no_images_error(context, *first_failure)

    def _save_checkpoint_if_due(self) -> None:
        if self._checkpoints is None:
            return
        previous_state = self._checkpoints.saved
        try:
            self._checkpoints.save_if_due(self.image_count, self._cache.save_copy)
        finally:
            if self._checkpoints.saved and not previous_state:
                delete_superseded_images(self._checkpoints.context.previous_attempts)

    def _validate_url(self, context: ReadContext, image: ImageReference) -> None:
        """Reject a second URL for one file, which can be the image of only one of them."""
        if image.url is None:
            return
        cache_key = f"url\0{image.file_key}"
        first_url_hash = self._cache.get_result(cache_key)
        if first_url_hash is None:
            self._cache.add_result(cache_key, hash(image.url))
        elif first_url_hash != hash(image.url):
            raise context.create_error(
                f"{image.url} and an earlier URL both refer to the file {image.name}. Store each "
                "image under its URL's host and path, as `wget --force-directories` does, or "
                "replace the URLs with file names."
            )

    def _store_batch(
        self, context: ReadContext, images: list[ImageReference], executor: Executor
    ) -> list[StoreResult]:
        """Return a result for each of `images`. Those not seen before are loaded in parallel."""
        results: dict[str | int, StoreResult] = {}
        new_images: dict[str | int, ImageReference] = {}
        for image in images:
            cached_result = self._cache.get_result(image.file_key) if image.file_key else None
            if cached_result is None:
                new_images[image.batch_key] = image
            else:
                results[image.batch_key] = cached_result

        # The versions are read first, so that no key describes a newer file than was loaded.
        resume_keys = list(executor.map(ImageReference.read_resume_key, new_images.values()))
        keyed_images = list(zip(new_images.values(), resume_keys, strict=True))
        contents = _load_images(keyed_images, executor, self._restored)
        for (image, resume_key), content in zip(keyed_images, contents, strict=True):
            if isinstance(content, ImageErrorReason):
                _report_unusable_image(context, image.name, content)
                results[image.batch_key] = content
            else:
                results[image.batch_key] = self._write_image(image.name, content)
            if image.file_key:
                self._cache.add_result(image.file_key, results[image.batch_key])
            if resume_key:
                self._cache.add_result(resume_key, results[image.batch_key])
        return [results[image.batch_key] for image in images]

    def _write_image(self, name: str, data: bytes) -> StoreResult:
        """Return the index of the image with the bytes `data`, and write it if it is new."""
        digest = compute_digest(data)
        index = self._cache.get_result(digest)
        if index is None:
            index = self.image_count
            self.image_count += 1
            self._writer.append((name, data))
            self._hasher.update(digest)
            self._cache.add_result(digest, index)
        return index

    def close(self) -> None:
        self._writer.close()
        self._cache.close()
        if self._restored:
            self._restored.close()


def _load_images(
    keyed_images: Iterable[tuple[ImageReference, str | None]],
    executor: Executor,
    restored: RestoredImages | None,
) -> Iterator[bytes | ImageErrorReason]:
    """Yield the content of each image. Unlike `Executor.map`, this holds only a few."""
    futures: deque[Future[bytes | ImageErrorReason]] = deque()
    for image, resume_key in keyed_images:
        if len(futures) == LOAD_THREAD_COUNT:
            yield futures.popleft().result()
        futures.append(executor.submit(_load_valid_image, image, resume_key, restored))
    for future in futures:
        yield future.result()


def _load_valid_image(
    image: ImageReference, resume_key: str | None, restored: RestoredImages | None
) -> bytes | ImageErrorReason:
    data = restored.read_file(resume_key) if restored and resume_key else None
    if data is not None:
        return data
    data = image.load_bytes()
    if data is None:
        return ImageErrorReason.MISSING
    if len(data) > MAX_IMAGE_BYTES:
        return ImageErrorReason.OVERSIZED
    if restored and restored.is_known_valid(data):
        return data
    try:
        validate_image(data)
    except InvalidImageError as error:
        return error.reason
    return data


def _report_unusable_image(context: ReadContext, name: str, reason: ImageErrorReason) -> None:
    if len(context.report.bad_images) < MAX_REPORTED_IMAGES:
        context.report.bad_images.append(f"{name} ({reason})")


def _create_no_images_error(
    context: ReadContext, example_name: str, reason: ImageErrorReason
) -> UserError:
    if context.has_image_urls:
        return context.create_error(
            "the rows contain image URLs, and Vokenlab fetches none. Download the images into a "
            f"directory, each under its URL's file name, such as {example_name}, and set `images` "
            "to that directory. Or register the WebDataset shards that img2dataset writes."
        )
    return context.create_error(
        f"none of its images could be read, such as {example_name} ({reason}). Put them in the "
        "table's directory (in one zip, when uploading), or set `images` to their directory."
    )
