"""Optuna studies. The tuner keeps the study, and jobs train its trials in processes of their own."""
