"""Confidential: attacks on releases, and their scores. They see both sides of the noise."""
