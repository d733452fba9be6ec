"""Confidential: from presence to noisy measurements. Raw data stops here."""
