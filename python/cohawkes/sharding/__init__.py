"""Logs larger than one machine's memory. Dask is imported only once such a log is built."""
