"""zonat inside other tools. Each module needs its host, which is an optional extra."""
