"""Skipping a file that several sources lead to, so that its rows are stored once."""

from collections.abc import Hashable, Sequence
from pathlib import Path

from ml_core.importing.read_context import FileSkipReason, OpenedSource, ReadContext

# The `Source` fields that locate a file. Its language and split are compared once resolved.
LOCATION_FIELDS = {"path", "files", "language", "split"}


def skip_repeated_files(opened_sources: Sequence[OpenedSource]) -> None:
    """Skip each file that an earlier source reads with the same language, split and options."""
    earlier_identities: set[Hashable] = set()
    for source in opened_sources:
        contexts = [(context, _identify_reading(context)) for context in source.contexts]
        source.contexts = []
        for context, identity in contexts:
            if identity in earlier_identities:
                context.report.skip_reason = FileSkipReason.REPEATED.value
                source.skipped_reports.append(context.report)
            else:
                source.contexts.append(context)
        earlier_identities.update(identity for _, identity in contexts)


def _identify_reading(context: ReadContext) -> Hashable:
    options = context.source.model_dump_json(exclude=LOCATION_FIELDS)
    return (_locate_file(context), context.language, context.split, options)


def _locate_file(context: ReadContext) -> Hashable:
    if context.is_hub_split:
        return context.report.name
    source_path = Path(context.source.path).expanduser()
    is_archive_member = not context.path.is_relative_to(source_path)
    if is_archive_member:  # each source extracts into another temporary directory
        return (source_path.resolve(), context.report.name)
    return context.path.resolve()
