"""Configs and commands."""
