"""A second copy of the bucket, on a disk or in another bucket, and the way back from it."""
