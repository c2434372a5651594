"""What is built on training: tuning, plots, watching, the zoo, import, export and the command line."""
