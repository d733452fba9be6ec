"""Results in the forms that other tools take: GIS files, workbooks, pictures and data frames."""
