"""The fleet's certificate authority, and the certificate by which nodes know their broker."""

import ipaddress
from datetime import UTC, datetime

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from leafwatch.files import write_atomically
from leafwatch_server.fleet.folder import FleetFolder

# A Pi has no clock battery, and an expiry would mean a visit to every node.
_ALWAYS = datetime(1970, 1, 1, tzinfo=UTC), datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC)
_AUTHORITY = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "Leafwatch CA")])
_BROKER = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "Leafwatch broker")])
_PEM = serialization.Encoding.PEM


def private_pem(key: ec.EllipticCurvePrivateKey | ed25519.Ed25519PrivateKey) -> bytes:
    return key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())


def make_authority(folder: FleetFolder) -> None:
    key = ec.generate_private_key(ec.SECP256R1())
    usage = x509.KeyUsage(
        digital_signature=False,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        key_cert_sign=True,
        crl_sign=True,
        encipher_only=False,
        decipher_only=False,
    )
    certificate = (
        _draft(_AUTHORITY, key)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .sign(key, hashes.SHA256())
    )
    write_atomically(folder.authority_key, private_pem(key), private=True)
    write_atomically(folder.authority, certificate.public_bytes(_PEM))


def certify_broker(folder: FleetFolder, host: str) -> None:
    """Give the broker a new certificate for `host`, and for each name that it had before."""
    names = [_general_name(name) for name in (host, "localhost", "127.0.0.1")]
    if folder.certificate.exists():
        former = x509.load_pem_x509_certificate(folder.certificate.read_bytes())
        names += former.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    authority = serialization.load_pem_private_key(folder.authority_key.read_bytes(), None)
    assert isinstance(authority, ec.EllipticCurvePrivateKey)
    issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(authority.public_key())
    key = ec.generate_private_key(ec.SECP256R1())
    certificate = (
        _draft(_BROKER, key)
        .add_extension(x509.SubjectAlternativeName(dict.fromkeys(names)), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(issuer, critical=False)
        .sign(authority, hashes.SHA256())
    )
    write_atomically(folder.certificate_key, private_pem(key), private=True)
    write_atomically(folder.certificate, certificate.public_bytes(_PEM))


def _draft(subject: x509.Name, key: ec.EllipticCurvePrivateKey) -> x509.CertificateBuilder:
    serial = x509.random_serial_number()
    return x509.CertificateBuilder(_AUTHORITY, subject, key.public_key(), serial, *_ALWAYS)


def _general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)
