"""Whom to trust, and which certificate to present."""

import os
import ssl
from functools import cached_property

from apivtab.errors import OptionError
from apivtab.http.settings import named_file
from apivtab.profile.options import Options

_BUNDLE_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE")


class Tls:
    def __init__(self, options: Options) -> None:
        self._trust_option = "CABundle" if options.get("CABundle") else "SSLServerCert"
        trusted = options.get(self._trust_option) or ""
        if trusted.strip() == "*":
            raise OptionError(f"TLS is always verified. Set {self._trust_option} to the server's certificate or CA.")
        self._pem = trusted if "-----BEGIN" in trusted else None
        self._bundle = None if self._pem else named_file(options, self._trust_option)
        self._certificate = named_file(options, "SSLClientCert")
        if "-----BEGIN" in f"{options.get('SSLClientCert')}{options.get('SSLClientKey')}":
            raise OptionError("options SSLClientCert and SSLClientKey name PEM files; they do not take their text.")
        self._key = named_file(options, "SSLClientKey")
        self._password = options.get("SSLClientCertPassword") or ""
        if self._key and not self._certificate:
            raise OptionError("option SSLClientKey needs SSLClientCert too.")

    @property
    def identifies(self) -> bool:
        return self._certificate is not None

    @cached_property
    def anonymous(self) -> ssl.SSLContext:
        return self._context()

    @cached_property
    def identified(self) -> ssl.SSLContext:
        """With the client certificate, which is a credential like any other."""
        context = self._context()
        try:
            # With no password at all, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(str(self._certificate), self._key, lambda: self._password)
        except OSError as error:
            raise OptionError(
                f"cannot load the client certificate {self._certificate}: {error.strerror}. SSLClientCert and "
                "SSLClientKey name PEM files, and SSLClientCertPassword unlocks an encrypted key."
            ) from None
        return context

    def _context(self) -> ssl.SSLContext:
        bundle = None if self._pem else self._bundle or _default_bundle()
        folder = bundle if bundle and os.path.isdir(bundle) else None
        try:
            context = ssl.create_default_context(cafile=None if folder else bundle, capath=folder, cadata=self._pem)
        except (OSError, TypeError) as error:
            raise OptionError(
                f"cannot load the trusted certificates in {bundle or self._trust_option}: {error}. "
                f"Set {self._trust_option} to a PEM file."
            ) from None
        # Lets the bundle hold just the server's own certificate.
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        context.set_alpn_protocols(["http/1.1"])
        return context


def _default_bundle() -> str:
    import certifi

    return next(filter(None, map(os.environ.get, _BUNDLE_VARIABLES)), None) or certifi.where()
