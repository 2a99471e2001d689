"""Redis and Valkey: strings, counters, hashes, lists and streams under a key prefix."""

from connectors.redis.driver import RedisDriver

__all__ = ["RedisDriver"]
