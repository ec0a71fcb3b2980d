# XLM-R base, trained on English WikiANN for one epoch and scored on three languages' dev splits.
type: evaluation
corpora:
  ner:
    name: wikiann
    kind: tagging
    sources: [wikiann/train-en.tsv, wikiann/dev-en.tsv, wikiann/dev-sw.tsv, wikiann/dev-ur.tsv]
settings:
  encoders: [FacebookAI/xlm-roberta-base]
  tasks:
    ner: {learning_rates: 5e-5, batch_sizes: 32, epochs: 1, warmup_steps: 60, seeds: [0]}
