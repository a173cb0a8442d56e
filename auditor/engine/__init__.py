"""Plan, shard, execute and merge. Only this package walks data."""
