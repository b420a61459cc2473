"""What the office and the stands agree on: the bucket's layout, and the format of each object in it."""
