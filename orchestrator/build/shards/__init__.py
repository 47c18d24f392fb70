"""Spreads one build's compiles over several machines. Begin reading at ../shard_job.py."""
