"""Starts, watches and ends child processes, on Unix and on Windows. Env workers and tuning jobs are both such."""
