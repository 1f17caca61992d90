"""The studies that a config can run, each in its own folder.

`registry.py` lists them, and `shared/study.py` explains what one consists of. The folders `shared`
and `networks` are not studies: they hold the code that several studies have in common.
"""
