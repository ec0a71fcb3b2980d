"""The home page: what has finished, what awaits the user, what is running, and GPU use."""
