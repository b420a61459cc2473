"""Work beside the uploading, each switched on by a setting. Each module has `attach(service)`."""
