"""The settings of a vokenization study. `presets.py` has the paper's values where they differ."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from ml_core.core.fields import (
    Basic,
    GpuCount,
    Language,
    Languages,
    MicroBatch,
    PrecisionChoice,
    RegisteredNames,
    Seed,
    Seeds,
    SelectsData,
    require_unique,
)
from ml_core.encoders.architecture import NEW_MODEL_MAX_LENGTH, Architecture
from ml_core.encoders.families import DEFAULT_FAMILY, get_family_titles
from ml_core.finetuning.settings import Tasks
from ml_core.outside.settings import ExtraRows, ImportedRows
from ml_core.pipeline.primary_comparisons import StudySettings
from ml_core.pipeline.settings import Settings
from ml_core.vokenization.arms import get_arm_titles
from ml_core.vokenization.evaluation_settings import CheckpointSettings, HeldOutTextSettings
from ml_core.vokenization.line_limits import LineLimits


class EncoderSettings(Settings):
    """The Vokenizer projects the features of these frozen text and image encoders."""

    text: Annotated[str, Basic] = Field(
        "FacebookAI/xlm-roberta-base",
        title="Text encoder",
        description="Give a model's name on the Hugging Face Hub, or a local directory.",
    )
    image: Annotated[str, Basic] = Field(
        "resnext101_32x8d.tv_in1k",
        title="Image encoder",
        description="Give a timm model's name, a Hub model such as facebook/dinov2-small, or a "
        "local directory.",
    )
    layers: int = Field(
        4,
        gt=0,
        title="Concatenated layers",
        description="This many final layers are concatenated into a token's features.",
    )
    cache_gb: float = Field(
        20,
        ge=0,
        title="Feature cache, in GB",
        description="Each corpus's token features take at most this much disk. The rest are "
        "recomputed.",
    )


class VokenizerSettings(Settings):
    """The Vokenizer retrieves an image for each token (Muraoka et al., Eq. 6 to 11)."""

    loss: Annotated[Literal["contrastive", "hinge"], Basic] = Field(
        "contrastive",
        title="Loss",
        description="hinge is Eq. 11 of Muraoka et al. (2023). contrastive uses all the images of "
        "a batch.",
    )
    margin: float = Field(0.5, gt=0, title="Margin", description="Only the hinge loss uses it.")
    temperature: float = Field(
        0.1, gt=0, title="Temperature", description="Only the contrastive loss uses it."
    )
    hidden_size: int = Field(
        256,
        gt=0,
        title="Hidden size",
        description="The text and image projections both have a hidden layer of this size.",
    )
    dimension: int = Field(
        64,
        gt=0,
        title="Embedding dimension",
        description="Tokens and images are compared in a space of this dimension.",
    )
    dropout: float = Field(
        0.3,
        ge=0,
        lt=1,
        title="Dropout",
        description="Both projections drop units with this probability.",
    )
    epochs: int = Field(
        20, gt=0, title="Epochs", description="Training makes this many passes over the captions."
    )
    batch_size: int = Field(
        5120, gt=1, title="Batch size", description="Each optimizer step reads this many captions."
    )
    learning_rate: float = Field(
        1e-3, gt=0, title="Learning rate", description="Adam keeps this learning rate constant."
    )
    held_out_images: int = Field(
        200,
        gt=10,
        title="Held-out images",
        description="Retrieval is scored on this many unseen images. Keep it below half of the "
        "images.",
    )
    held_out_split: str = Field(
        "train",
        title="Held-out split",
        description="The held-out images are drawn from this split of the captions.",
    )
    seed: Seed = Field(
        0,
        title="Seed",
        description="It seeds the held-out images and, together with the replicate, the training.",
    )
    micro_batch: MicroBatch = None
    gpus: GpuCount = 1


class DatastoreSettings(Settings):
    """The datastore holds the images that can be vokens (Muraoka et al., Eq. 12)."""

    vokens: Annotated[int, Basic] = Field(
        50_000,
        gt=1,
        title="Number of vokens",
        description="The datastore has this many images. The captions corpus must have at least "
        "as many.",
    )
    iterations: int = Field(
        20,
        gt=0,
        title="k-means iterations",
        description="The clustering that selects the images runs for this many iterations.",
    )
    sample_gb: float = Field(
        8,
        gt=0,
        title="Clustering memory, in GB",
        description="The features that are clustered take at most this much memory.",
    )
    seed: Seed = Field(
        0,
        title="Seed",
        description="Together with the replicate, it seeds the sample and the initial centroids.",
    )


class ModelSettings(Settings):
    """Every arm pretrains this model."""

    family: Annotated[str, Basic, RegisteredNames(get_family_titles)] = Field(
        DEFAULT_FAMILY,
        title="Model family",
        description="A new model has this architecture. A decoder predicts the next token, and "
        "the others predict masked tokens.",
    )
    start_from: str = Field(
        "",
        title="Model to continue",
        description="Name a pretrained model of any family to continue it, with its architecture "
        "and vocabulary. Leave empty for a new model.",
    )
    tokenizer: str = Field(
        "",
        title="Tokenizer",
        description="Name the model whose tokenizer to use. Leave empty for the text encoder's.",
    )
    train_tokenizer: bool = Field(
        False,
        title="Train a tokenizer",
        description="Train a byte-level BPE tokenizer of vocabulary_size subwords on the "
        "pretraining text.",
    )
    vocabulary_size: int | None = Field(
        None,
        gt=50,
        title="Vocabulary size",
        description="Keep this many of the subwords that the text uses. Leave empty for all.",
    )
    layers: Annotated[int, Basic] = Field(
        12, gt=0, title="Layers", description="The model has this many Transformer layers."
    )
    hidden_size: Annotated[int, Basic] = Field(
        768, gt=0, title="Hidden size", description="Each token's hidden state has this dimension."
    )
    heads: int = Field(
        12,
        gt=0,
        title="Attention heads",
        description="The number of heads must divide the hidden size.",
    )
    intermediate_size: int = Field(
        3072,
        gt=0,
        title="Feed-forward size",
        description="The feed-forward layers have this inner dimension.",
    )
    dropout: float = Field(
        0.1,
        ge=0,
        lt=1,
        title="Dropout",
        description="Hidden states and attention weights are dropped with this probability.",
    )
    max_length: int | None = Field(
        None,
        le=NEW_MODEL_MAX_LENGTH,
        title="Maximum input length",
        description="After pretraining, an input has at most this many tokens. Leave empty for "
        "the block size, since later positions are never pretrained.",
    )

    def get_architecture(self, block_size: int) -> Architecture:
        values = self.model_dump(include=set(Architecture.model_fields))
        values["max_length"] = block_size if self.max_length is None else self.max_length
        return Architecture(**values)


class PretrainingSettings(Settings):
    """The model learns to predict tokens and, in some arms, vokens (Muraoka et al., Eq. 1 to 5)."""

    steps: Annotated[int, Basic] = Field(
        200_000,
        gt=0,
        title="Steps",
        description="Each arm is pretrained for this many optimizer steps.",
    )
    batch_size: int = Field(
        256,
        gt=0,
        title="Batch size",
        description="Each optimizer step reads this many blocks of text.",
    )
    block_size: int = Field(
        128,
        ge=8,
        le=NEW_MODEL_MAX_LENGTH,
        title="Block size",
        description="A block has this many tokens, including special tokens.",
    )
    learning_rate: float = Field(
        1e-4,
        gt=0,
        title="Learning rate",
        description="AdamW reaches this learning rate at the end of the warmup.",
    )
    warmup_steps: int = Field(
        10_000,
        ge=0,
        title="Warmup steps",
        description="The learning rate rises linearly for this many steps, and then decays "
        "linearly to 0.",
    )
    weight_decay: float = Field(
        0.01, ge=0, title="Weight decay", description="It is not applied to biases and norms."
    )
    clip: float = Field(
        1,
        gt=0,
        title="Gradient clipping",
        description="The gradient norm is clipped to this value.",
    )
    mask_rate: float = Field(
        0.15,
        gt=0,
        lt=1,
        title="Mask rate",
        description="A masked model predicts this fraction of the tokens.",
    )
    voken_loss_weight: float = Field(
        1,
        ge=0,
        title="Voken loss weight",
        description="Arms that predict vokens or labels multiply that loss by this factor.",
    )
    captions_per_step: int | None = Field(
        None,
        gt=1,
        title="Captions per step",
        description="Arms that read captions take this many in each step. Leave empty for the "
        "batch size.",
    )
    language_exponent: float = Field(
        1,
        ge=0,
        le=1,
        title="Language sampling exponent",
        description="Languages are sampled in proportion to their size to this power. 0 samples "
        "them uniformly.",
    )
    micro_batch: MicroBatch = None
    gpus: GpuCount = 1

    def count_tokens(self) -> int:
        """Return the number of tokens in all batches of a run, including special tokens."""
        return self.steps * self.batch_size * self.block_size


class ExtraLossSettings(Settings):
    """token-contrastive, its control and a plug-in's arms add this loss."""

    weight: float = Field(
        0.3,
        ge=0,
        title="Loss weight",
        description="The extra loss is multiplied by this factor, and the text's loss by 1.",
    )
    layer: int = Field(
        1,
        ge=0,
        title="Layer",
        description="The loss reads the states after this many layers. 0 is the embeddings.",
    )
    temperature: float = Field(
        0.1,
        gt=0,
        title="Temperature",
        description="A contrastive loss divides its similarities by this value.",
    )
    dimension: int = Field(
        128,
        gt=0,
        title="Embedding dimension",
        description="Tokens and images are compared in a space of this dimension.",
    )


class VokenizationSettings(StudySettings):
    arms: Annotated[
        list[str], Basic, AfterValidator(require_unique), RegisteredNames(get_arm_titles)
    ] = Field(
        ["llm", "vlm", "mismatched-images", "caption-teacher"],
        min_length=1,
        title="Arms",
        description="Each arm is a row of the report. Keep a grounded arm's controls to learn "
        "whether a gain comes from the images.",
    )
    seeds: Annotated[Seeds, Basic] = Field(
        [0, 1, 2],
        title="Replicates",
        description="List one seed for each replicate, which redraws the Vokenizer, the datastore "
        "and pretraining. A claim about the method needs three or more.",
    )
    languages: Annotated[Languages, Basic, SelectsData] = Field(
        [],
        title="Pretraining languages",
        description="List codes or names, such as en, sw. Leave empty for all in the text corpus.",
    )
    source_language: Annotated[Language, SelectsData] = Field(
        "en", title="Source language", description="The other languages are compared with this one."
    )
    monolingual: Languages = Field(
        [],
        title="Monolingual languages",
        description="These languages also get monolingual models, as in Table 6 of Muraoka et al. "
        "(2023).",
    )
    lines_per_language: Annotated[LineLimits, Basic, SelectsData] = Field(
        None,
        title="Lines per language",
        description="Read at most this many lines of each language, or leave empty for all. "
        "'default: 10000, sw: 500' gives one language its own limit.",
    )
    caption_languages: Annotated[Languages, SelectsData] = Field(
        [],
        title="Caption languages",
        description="Train on the captions in these languages. Leave empty for all.",
    )
    max_captions: Annotated[int | None, SelectsData] = Field(
        None,
        gt=1,
        title="Maximum captions",
        description="Train on a random sample of whole images that has at most this many "
        "captions. Leave empty for all.",
    )
    umap: bool = Field(
        True,
        title="UMAP plot",
        description="Plot the sentence representations, as in Figure 3 of Muraoka et al. (2023).",
    )
    precision: PrecisionChoice = "auto"
    extra_rows: ExtraRows = []
    imported_rows: ImportedRows = []
    encoders: EncoderSettings = Field(EncoderSettings(), title="Frozen encoders")
    vokenizer: VokenizerSettings = Field(VokenizerSettings(), title="Vokenizer")
    datastore: DatastoreSettings = Field(DatastoreSettings(), title="Datastore")
    model: ModelSettings = Field(ModelSettings(), title="Language model")
    pretraining: PretrainingSettings = Field(PretrainingSettings(), title="Pretraining")
    extra_loss: ExtraLossSettings = Field(ExtraLossSettings(), title="Extra loss")
    checkpoints: CheckpointSettings = Field(CheckpointSettings(), title="Checkpoints")
    held_out_text: HeldOutTextSettings = Field(HeldOutTextSettings(), title="Held-out text")
    tasks: Tasks = {}
