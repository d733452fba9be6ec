"""Release folders and tables on disk, in every format that was ever written."""
