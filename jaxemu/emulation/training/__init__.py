"""Fitting an emulator to a training set on disk."""
