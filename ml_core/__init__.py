"""Vokenlab's methods as a plain library: no Django, no Celery.

Settings, plans, corpora and tables import without torch. A stage's code is imported when it runs.
"""

__version__ = "0.1.0"
