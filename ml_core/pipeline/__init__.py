"""The stage contract, plans, job keys and an in-process runner."""
