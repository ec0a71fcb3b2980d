"""Comparing a stage's inputs with their checksums, in the stage process."""

from ml_core.corpora import store
from ml_core.errors import UserError
from webapp.core.checksums import STAGE_CHECKSUM_BYTES, find_damage
from webapp.corpora.integrity import get_part_file_name
from workers.protocol import PeerRequest, StageRequest


def find_damaged_inputs(request: StageRequest | PeerRequest) -> dict[str, str]:
    """Describe, by input name, each damaged output of another job that `request` reads."""
    damage_by_input = {
        name: find_damage(directory, STAGE_CHECKSUM_BYTES)
        for name, directory in request.input_directories.items()
    }
    return {name: damage for name, damage in damage_by_input.items() if damage}


def require_intact_corpora(request: StageRequest) -> None:
    """Raise a UserError if a file that `request` selects from a corpus is damaged."""
    for name, (directory, selection) in request.corpora.items():
        corpus = store.Corpus.open(directory, selection)
        file_names = [get_part_file_name(part) for part in corpus.parts]
        if selection is None or store.IMAGES_SELECTOR in selection:
            file_names.append(store.IMAGES_FILE)
        damage = find_damage(directory, STAGE_CHECKSUM_BYTES, file_names)
        if damage:
            raise UserError(
                f"The corpus of the input {name} is damaged: {damage}. `vokenlab verify` names "
                "it. Register its files again to repair it, then retry."
            )
