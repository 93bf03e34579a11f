"""The code behind run.py and meson.build. It uses only the standard library, and is not installed."""
