"""Values as JSON. A decimal is a number with all of its digits."""

from decimal import Decimal
from functools import partial

import msgspec

_encoder = partial(msgspec.json.Encoder, decimal_format="number")

to_json = _encoder().encode
to_json_lines = _encoder().encode_lines
# For what is hashed or compared: equal values give equal bytes.
to_sorted_json = _encoder(order="sorted").encode
# For people to read: a value that JSON has no form for is shown as its text.
to_lenient_json = _encoder(enc_hook=str).encode

from_json = msgspec.json.Decoder(float_hook=Decimal).decode

# JSON's own null, on its way to a table, which tells it from NULL. Everywhere else both are None.
JSON_NULL = msgspec.Raw(b"null")
