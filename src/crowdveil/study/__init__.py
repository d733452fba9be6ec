"""Published algorithms, for study. Nothing here carries a guarantee, or may be used to publish.

No other part of crowdveil can import this package.
"""
