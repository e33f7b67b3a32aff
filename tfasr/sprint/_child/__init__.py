"""The folder that RASR puts on its Python path. Nothing here may import tfasr."""
