"""The schemas of configs, and loading an analysis from one."""
