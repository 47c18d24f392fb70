"""Wheels in a GitHub release, and their index on GitHub Pages."""
