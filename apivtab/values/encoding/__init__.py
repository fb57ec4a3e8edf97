"""Encoding each value once, for the place where it lands: an address, a header or a body."""

from apivtab.values.encoding.addresses import Address, encode_address, encode_form, encode_parameter
from apivtab.values.encoding.bodies import encode_header, encode_json, encode_plain, encode_xml

__all__ = [
    "Address",
    "encode_address",
    "encode_form",
    "encode_header",
    "encode_json",
    "encode_parameter",
    "encode_plain",
    "encode_xml",
]
