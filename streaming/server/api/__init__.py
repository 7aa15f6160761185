"""OpenAI's audio API, on this server's own models."""
