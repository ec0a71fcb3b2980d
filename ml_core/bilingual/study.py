"""The bilingual LSTM study type: does the image improve a language model of two languages?"""

from ml_core.bilingual.planning import LSTM_OUTPUT_PREFIX, build_plan, get_roles
from ml_core.bilingual.presets import build_paper_preset, build_small_preset
from ml_core.bilingual.settings import BilingualSettings
from ml_core.pipeline.plan import ExplorerPage, StudyType
from ml_core.pipeline.report_style import ReportStyle

ARM_TITLES = {
    "um": "Text only",
    "mm": "Text and image",
    "shuffled-images": "Text and another caption's image",
    "mm, wrong image": "Scored with a wrong image",
}
TERMS = {
    "um": "The baseline: a unimodal LSTM, which predicts captions from their text alone.",
    "mm": "The grounded model: a multimodal LSTM, which also sees the caption's image.",
    "shuffled-images": "The control: mm, with each image replaced by one fixed other image.",
    "mm, wrong image": "mm, given a wrong image when it is scored.",
    "n=128": "In a column's name, the LSTM's hidden size.",
    "perplexity": "The exponential of the mean cross-entropy per subword. Lower is better.",
    "bits per character": "The cross-entropy per character, which subword length does not affect.",
    "partial r": "The correlation of mm's word cosines with human scores, controlling for um's.",
    "Eq. 1, Section 2.4": "Such numbers refer to the paper by Nguyen et al. (2022).",
}

BILINGUAL_LSTM = StudyType(
    name="bilingual-lstm",
    title="A caption LSTM that sees the image against one that does not",
    question="Does seeing the image help a model predict captions in two languages?",
    settings=BilingualSettings,
    presets={"small": build_small_preset, "paper": build_paper_preset},
    preset_descriptions={
        "small": "One hidden size, a control arm and a vocabulary that needs no download.",
        "paper": "The settings of Nguyen et al. (2022), at four hidden sizes.",
    },
    roles=get_roles,
    build=build_plan,
    terms=TERMS,
    explorer_page=ExplorerPage(route_name="captions", output_prefix=LSTM_OUTPUT_PREFIX),
    report_style=ReportStyle(
        get_arm_titles=lambda: ARM_TITLES,
        diagnostic_tables=("bits-per-character", "similarity-pairs", "similarity-spearman"),
        paper="Nguyen et al. (2022)",
    ),
)
