"""Public links to snapshots, and the list of all snapshots."""
