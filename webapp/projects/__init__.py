"""Projects, saved paper tables, and the page on which a study's notes are written."""
