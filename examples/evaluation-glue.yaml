# BERT base on two GLUE tasks, with the recipe of the transformers examples.
type: evaluation
corpora:
  mrpc: {name: mrpc, kind: classification, sources: glue/MRPC}
  sts-b: {name: sts-b, kind: regression, sources: glue/STS-B}
settings:
  encoders: [google-bert/bert-base-cased]
  tasks:
    mrpc: {learning_rates: 2e-5, epochs: 3, seeds: [0], metric: f1, table: glue}
    sts-b: {learning_rates: 2e-5, epochs: 3, seeds: [0], metric: correlation, table: glue}
