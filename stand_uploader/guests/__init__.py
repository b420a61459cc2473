"""Guests' links, for `link` and the pages: which photo is meant (finding) and where it opens (making)."""
