"""A folder of runs as a page, tables and figures."""
