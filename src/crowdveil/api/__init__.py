"""Joins the stages. Import these names from `crowdveil` itself."""
