"""Keys that Python's TLS accepts and gRPC's does not. With one, a server would start and fail each handshake."""

import re
import ssl
from pathlib import Path

from zonat_client.connection import read_credential
from zonat_client.errors import InvalidInputError

# How each kind of public key begins in DER: its object identifier, then the key's own bit string.
SERVED = {
    "RSA": "06092a864886f70d010101050003",
    "P-256": "06082a8648ce3d03010703",
    "P-384": "06052b8104002203",
}
NOT_SERVED = {
    "Ed25519": "06032b6570032100",
    "Ed448": "06032b6571033a00",
    "P-521": "06052b8104002303",
}


def check_key_type(certificate: Path) -> None:
    first = re.search(f"{ssl.PEM_HEADER}.*?{ssl.PEM_FOOTER}", read_credential(certificate).decode("latin-1"), re.S)
    if not first:
        raise InvalidInputError(f"{certificate} must be a plain PEM certificate, which begins {ssl.PEM_HEADER}")
    der = ssl.PEM_cert_to_DER_cert(first[0])
    kind = next((kind for kind, mark in (SERVED | NOT_SERVED).items() if bytes.fromhex(mark) in der), "another kind")
    if kind not in SERVED:
        raise InvalidInputError(
            f"gRPC cannot serve the key of {certificate} ({kind}); make one of these kinds: {', '.join(SERVED)}"
        )
