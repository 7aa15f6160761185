"""The boundary between a server and the engine.

A server uses `engine_client` and `messages` only. `in_process` connects those to `engine_core`, which owns
the sessions, their audio buffers, their deadlines and admission control.
"""
