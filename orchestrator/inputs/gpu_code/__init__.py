"""Reads from a project's files whether it has GPU code, and what turns that on."""
