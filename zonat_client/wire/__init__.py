"""The gRPC protocol: generated messages (`make wire`), their converters, and the transport."""

REVISION = 2
