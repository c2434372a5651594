"""What every layer needs: errors, validation, YAML, safe files, trust and credentials."""
