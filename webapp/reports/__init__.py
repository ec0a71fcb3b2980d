"""Tables, figures, review and export."""
