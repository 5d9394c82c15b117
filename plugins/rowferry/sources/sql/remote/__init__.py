"""Remote children: those that name a `conn_id`, and so are read and followed on a connection of their own."""
