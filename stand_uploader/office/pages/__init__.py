"""The office in a browser: Flask pages on the use cases and the index. They decide nothing themselves."""
