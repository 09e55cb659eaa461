"""Labelled pairs in, a `Model` out. Nothing here sees a test pair."""
