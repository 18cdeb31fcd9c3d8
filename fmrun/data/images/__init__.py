"""Folders of pictures, with their classes and captions."""
