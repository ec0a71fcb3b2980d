"""Tables that a user assembles from the rows and columns of studies' reports."""
