import datetime
import ipaddress

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519


def self_signed(folder, key=None):
    """Write a certificate for 127.0.0.1 and its key; return their paths."""
    key, now = key or ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=zonat"), datetime.timedelta(days=1)
    hosts = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day).add_extension(hosts, False)
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    digest = None if isinstance(key, ed25519.Ed25519PrivateKey) else hashes.SHA256()
    (folder / "cert.pem").write_bytes(builder.sign(key, digest).public_bytes(pem))
    (folder / "key.pem").write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain))
    return folder / "cert.pem", folder / "key.pem"
