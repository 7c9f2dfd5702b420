"""The gRPC service and the server around it."""
