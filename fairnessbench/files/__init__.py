"""Keeps a released import path. The code is in `tables`."""
