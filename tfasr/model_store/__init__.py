"""Model directories and bundles, read and written without Keras."""
