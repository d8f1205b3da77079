"""Raw k-space, as scanners and other tools write it. Each reader gives a `Raw`, and `assembly` makes the measurement."""
