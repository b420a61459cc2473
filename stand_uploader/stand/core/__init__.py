"""The decisions: no disk, network or clock."""
