"""Streaming, mergeable statistics: what checks ask the engine for."""
