"""The bilingual LSTM, with and without the image.

Nguyen, Tang, Mali and Kelly, "Like a Bilingual Baby: The Advantage of Visually Grounding a
Bilingual Language Model" (2022).
"""
