"""A whole study and its main stages on one GPU, with generated inputs and no network."""
