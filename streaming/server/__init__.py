"""The HTTP and websocket layer: transport, access control, and the stream and upload endpoints."""
