"""One figure, with its accuracy certified or not."""
