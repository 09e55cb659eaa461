"""Pretrained networks: loading them, and using them as sentence encoders."""
