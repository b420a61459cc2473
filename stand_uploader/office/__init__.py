"""The back office's side of the bucket: who may do what, how the stands are, and photos for the client."""
