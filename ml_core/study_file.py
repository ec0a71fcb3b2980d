"""A study as a YAML file: its type, its corpora and the settings that differ from a preset."""

import math
import os
import re
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import yaml
from pydantic import BeforeValidator, Field, JsonValue, TypeAdapter

from ml_core import registry
from ml_core.analysis.study_notes import Note
from ml_core.core.fields import Precision
from ml_core.errors import UserError
from ml_core.importing.source import Source
from ml_core.pipeline.limits import validate_limits
from ml_core.pipeline.settings import Settings
from ml_core.pipeline.sweeps.definition import (
    CORPUS_PREFIX,
    Sweep,
    format_sweep_field,
    resolve_sweep,
    select_corpus_entries,
)

# The first characters of YAML 1.1's booleans yes, no, on and off.
AMBIGUOUS_BOOLEAN_INITIALS = ("y", "Y", "n", "N", "o", "O")
MAX_YAML_DEPTH = 20
MAX_YAML_NODES = 20_000  # with every alias expanded
_VALUE_LIST = TypeAdapter(list[JsonValue])


def _expand_source_shorthand(value: Any) -> Any:
    """Accept a single source for a list, and a path for `{path: ...}`."""
    sources = value if isinstance(value, list) else [value]
    return [{"path": source} if isinstance(source, str) else source for source in sources]


def _expand_entry_shorthand(value: Any) -> Any:
    """Accept a corpus name for `{name: ...}`."""
    return {"name": value} if isinstance(value, str) else value


class CorpusEntry(Settings):
    """A corpus to import from `sources` or, without sources, one that is already registered."""

    name: str
    kind: str = ""
    sources: Annotated[list[Source], BeforeValidator(_expand_source_shorthand)] = []
    fingerprint: str = Field("", description="If set, data with another fingerprint is rejected.")

    def resolve_sources(self, data_directory: Path) -> list[Source]:
        """Return the sources, with relative paths resolved against `data_directory`."""
        resolved_sources = []
        for source in self.sources:
            if source.path:
                # Unlike Path.expanduser, this leaves `~name` unchanged if there is no such user.
                path = data_directory / os.path.expanduser(source.path)  # noqa: PTH111
                source = source.model_copy(update={"path": str(path)})
            resolved_sources.append(source)
        return resolved_sources

    def check_fingerprint(self, fingerprint: str) -> None:
        """Raise a UserError if the entry specifies a fingerprint other than `fingerprint`."""
        if self.fingerprint and self.fingerprint != fingerprint:
            raise UserError(
                f"{self.name} is not the data that this study was run on: its fingerprint is "
                f"{fingerprint}, and the study file expects {self.fingerprint}.",
                "corpora",
            )


class CorpusSlot(NamedTuple):
    """Where a study file names a corpus: as a role's, or among the values that it is swept over."""

    role: str
    sweep_index: int | None = None

    @property
    def field(self) -> str:
        name = CORPUS_PREFIX + self.role
        return name if self.sweep_index is None else format_sweep_field(name)


class StudyFile(Settings):
    name: str = ""
    type: str
    preset: str = ""
    hypothesis: Note = Field("", description="What the study expects to find, in Markdown.")
    conclusions: Note = Field("", description="What its authors conclude, in Markdown.")
    corpora: dict[str, Annotated[CorpusEntry, BeforeValidator(_expand_entry_shorthand)]]
    settings: dict[str, Any] = {}
    sweep: Sweep = Field({}, description="Values by dotted setting name, or by `corpora.ROLE`.")
    revisions: dict[str, str] = Field({}, description="The Hub commit to use, by model name.")
    precision: Precision | None = Field(None, description="The precision that `auto` resolves to.")

    def resolve_settings(self) -> Settings:
        """Return the preset's settings, updated with `settings`."""
        settings = registry.get_study_type(self.type).configure(self.preset, self.settings)
        validate_limits(settings)
        return settings

    def list_corpus_entries(self) -> dict[CorpusSlot, CorpusEntry]:
        """Return the entries of `corpora` and of `sweep`.

        Those with sources come first, so that the others can refer to them by name.
        """
        entries = {CorpusSlot(role): entry for role, entry in self.corpora.items()}
        for role, values in select_corpus_entries(self.sweep).items():
            for index, value in enumerate(values):
                slot = CorpusSlot(role, index)
                try:
                    entries[slot] = CorpusEntry.parse_values(_expand_entry_shorthand(value))
                except UserError as error:
                    raise UserError(error.format_message(), slot.field) from error
        return dict(sorted(entries.items(), key=lambda item: not item[1].sources))

    def resolve_sweep(self, registered_names: Mapping[CorpusSlot, str] | None = None) -> Sweep:
        """Return the validated sweep, with a name for each corpus: by default, its entry's."""
        names = {slot: entry.name for slot, entry in self.list_corpus_entries().items()}
        names.update(registered_names or {})
        sweep = dict(self.sweep)
        for role, values in select_corpus_entries(self.sweep).items():
            slots = [CorpusSlot(role, index) for index in range(len(values))]
            sweep[CORPUS_PREFIX + role] = [names[slot] for slot in slots]
        return resolve_sweep(self.resolve_settings(), sweep)


class _StudyFileLoader(yaml.SafeLoader):
    """A safe loader that rejects duplicate keys, and reads yes, no, on and off as strings.

    PyYAML keeps the last of two equal keys, and reads the language code `no` as false.
    """

    yaml_implicit_resolvers = {
        initial: [] if initial in AMBIGUOUS_BOOLEAN_INITIALS else resolvers
        for initial, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def __init__(self, stream: Any) -> None:
        super().__init__(stream)
        self._depth = 0
        self._node_count = 0
        self._node_counts: dict[yaml.Node, int] = {}  # of each complete subtree

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        """Compose a node within `MAX_YAML_DEPTH` and `MAX_YAML_NODES`."""
        event = self.peek_event()
        initial_count = self._node_count
        self._depth += 1
        if self._depth > MAX_YAML_DEPTH:
            raise yaml.MarkedYAMLError(
                problem=f"it is nested more than {MAX_YAML_DEPTH} levels deep",
                problem_mark=event.start_mark,
            )
        node = super().compose_node(parent, index)
        self._depth -= 1

        if isinstance(event, yaml.AliasEvent):
            # An alias of an incomplete node is recursive, so its expansion is infinite.
            self._node_count += self._node_counts.get(node, MAX_YAML_NODES)
        else:
            self._node_count += 1
            self._node_counts[node] = self._node_count - initial_count
        if self._node_count > MAX_YAML_NODES:
            raise yaml.MarkedYAMLError(
                problem=f"it has more than {MAX_YAML_NODES:,} values", problem_mark=event.start_mark
            )
        return node

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        previous_keys = []  # not a set: the value of a non-scalar key is unhashable
        for key_node, _ in node.value:
            if key_node.value in previous_keys:
                raise yaml.MarkedYAMLError(
                    problem=f"{key_node.value} is set twice", problem_mark=key_node.start_mark
                )
            previous_keys.append(key_node.value)
        return super().construct_mapping(node, deep)


# Removing the resolvers for the initial "n" also removed the one for null.
_StudyFileLoader.add_implicit_resolver("tag:yaml.org,2002:null", re.compile("^null$"), ["n"])


def parse_sweep_values(text: str) -> list[JsonValue]:
    """Parse `a, b, c` as a study file parses `[a, b, c]`."""
    try:
        return _VALUE_LIST.validate_python(yaml.load(f"[{text}]", _StudyFileLoader))
    except (yaml.YAMLError, ValueError) as error:
        raise UserError(
            "Separate the values by commas, as in `hinge, contrastive` or `[en, sw], [en, ur]`. "
            "Put quotes around a text that has punctuation."
        ) from error


def format_sweep_values(values: list[JsonValue]) -> str:
    """Return the text that `parse_sweep_values` reads as `values`."""
    text = yaml.safe_dump(
        values, default_flow_style=True, sort_keys=False, allow_unicode=True, width=math.inf
    )
    return text.strip()[1:-1]


def read_study_file(path: Path | str) -> StudyFile:
    """Parse the file at `path`. The study's name defaults to the file's stem."""
    path = Path(path)
    try:
        with path.open("rb") as file:
            content = yaml.load(file, _StudyFileLoader)
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}.") from error
    except (yaml.YAMLError, ValueError) as error:  # an invalid date, or 4,300 digits
        cause = str(error).replace(str(path), path.name)  # an upload's directory is the server's
        raise UserError(f"{path.name} is not valid YAML: {cause}") from error
    study = StudyFile.parse_values(content)
    # `resolve_settings` checks the settings, and the notes have a limit of their own.
    validate_limits(study.model_copy(update={"settings": {}, "hypothesis": "", "conclusions": ""}))
    return study.model_copy(update={"name": study.name or path.stem})
