"""`python -m jaxemu`."""

from jaxemu.cli.main import app

if __name__ == "__main__":
    app()
