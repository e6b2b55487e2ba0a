"""Edge and node tables, from the bytes that people save to arrays, on pyarrow."""
