name: sample-bilingual-lstm
type: bilingual-lstm
corpora:
  captions: sample-captions
  word-pairs: sample-word-pairs
settings:
  languages: [en, es]
  hidden_sizes: [128]
  image_encoder: resnet18.a1_in1k
  similarity_sets: [word-pairs]
  vocabulary: {source: learned, size: 2000, dimension: 128}
  training: {epochs: 12}
