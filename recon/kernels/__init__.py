"""Building blocks of the compiled code: vector registers and small dense algebra."""
