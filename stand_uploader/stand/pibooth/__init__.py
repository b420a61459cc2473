"""The plugin for pibooth, which loads it by path into its own Python."""
