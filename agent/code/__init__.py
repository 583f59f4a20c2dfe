"""Reads GPU code objects and host binaries."""
