"""What the SQL source and the table target share: one module for each driver."""
