from tallygram.pipeline.runners import shard_runner

__all__ = ["shard_runner"]
