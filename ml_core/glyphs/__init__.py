"""Rendered text as a second modality for natural language inference.

Jin and Ataman, "Logographic Information Aids Learning Better Representations for Natural Language
Inference" (2022).
"""
