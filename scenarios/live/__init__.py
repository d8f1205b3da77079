"""A simulated camera across the wire: its server, its client, and the programs that use them."""
