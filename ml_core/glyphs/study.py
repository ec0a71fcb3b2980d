"""The glyph-fusion study type: does an image of the text help a model that already reads it?"""

from ml_core.glyphs.planning import FUSION_OUTPUT_PREFIX, GlyphPlanner, resolve_canvas
from ml_core.glyphs.presets import build_paper_preset, build_small_preset
from ml_core.glyphs.settings import GlyphSettings
from ml_core.outside.imported_rows import get_imported_roles
from ml_core.pipeline.plan import ExplorerPage, Plan, PlanContext, Role, StudyType
from ml_core.pipeline.report_style import ReportStyle

ARM_TITLES = {
    "text": "Text only",
    "glyph-word": "Word glyphs",
    "glyph-char": "Character glyphs",
    "permuted-glyphs": "Permuted glyphs",
    "permuted-glyphs-word": "Permuted word glyphs",
    "permuted-glyphs-char": "Permuted character glyphs",
    "random-images": "Random glyphs",
}
TERMS = {
    "text": "The baseline: the text encoder alone.",
    "glyph-word": "The encoder, and a CNN that reads an image of each word.",
    "glyph-char": "The encoder, and a CNN that reads an image of each character.",
    "permuted-glyphs": "The control of each glyph arm: a glyph keeps its identity, not its shape.",
    "permuted-glyphs-word": "The control of glyph-word: each word has another word's image.",
    "permuted-glyphs-char": "The control of glyph-char: each character has another's image.",
    "random-images": "The paper's control, whose CNN reads a random character at each occurrence.",
    "glyph": "A word or a character, rendered in a font.",
    "unknown token": "The token that replaces text that is not in the tokenizer's vocabulary.",
    "Section 3.1": "Such numbers refer to the paper by Jin and Ataman (2022).",
}


def get_roles(settings: GlyphSettings) -> list[Role]:
    return [
        Role(
            name="nli",
            kinds=("classification",),
            description="It needs two splits in each language, as XNLI has.",
            title="Labelled sentence pairs",
        ),
        Role(
            name="characters",
            kinds=("characters",),
            description="The character recognition check reads these, if it is enabled.",
            title="Images of characters",
            required=False,
        ),
        *get_imported_roles(["nli"], settings.imported_rows),
    ]


def build_plan(settings: GlyphSettings, context: PlanContext) -> Plan:
    canvas = resolve_canvas(settings, context.resolver)
    return GlyphPlanner(settings, context, canvas).build_plan()


GLYPH_FUSION = StudyType(
    name="glyph-fusion",
    title="A text encoder with and without images of its words",
    question="Do images of the written words help a model that already reads them?",
    settings=GlyphSettings,
    presets={"small": build_small_preset, "paper": build_paper_preset},
    preset_descriptions={
        "small": "One encoder for two epochs, with both control arms.",
        "paper": "The settings of Jin and Ataman (2022): two encoders in six languages.",
    },
    roles=get_roles,
    build=build_plan,
    terms=TERMS,
    explorer_page=ExplorerPage(route_name="glyphs", output_prefix=FUSION_OUTPUT_PREFIX),
    report_style=ReportStyle(
        get_arm_titles=lambda: ARM_TITLES,
        diagnostic_tables=("character-recognition", "glyph-coverage", "token-coverage"),
        paper="Jin and Ataman (2022)",
    ),
)
