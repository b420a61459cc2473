"""The zeros that resumed uploads append their pieces to, since only an upload's last part may be under 5 MiB."""

PAD = "pieces/pad.v1"  # outside layout.PIECES, so that it never expires
PAD_BYTES = 5 * 2**20
