"""Arrays in, arrays out. Nothing here knows of tables or names."""
