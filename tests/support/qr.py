"""Reads QR codes. It stands apart because the demo, which uses the other helpers, has no zxing-cpp."""

import zxingcpp

from tests.support import photos


def scan(image):
    """The text of the one QR code in a picture, or in a picture's bytes."""
    [code] = zxingcpp.read_barcodes(
        photos.decode(image) if isinstance(image, bytes) else image, formats=zxingcpp.BarcodeFormat.QRCode
    )
    return code.text
