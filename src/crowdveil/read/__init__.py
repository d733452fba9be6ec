"""Confidential: files and tables become typed rows.

The row rule: what becomes of a row depends on that row, its file's layout and the options alone.
Other rows can bring about a refusal, but never another reading. To check that, read `fixes`,
`values` and `times`, which are all the SQL that touches a value.
"""
