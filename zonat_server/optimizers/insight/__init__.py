"""What a study's runs say beyond its answer. docs/insight.md has the definitions."""
