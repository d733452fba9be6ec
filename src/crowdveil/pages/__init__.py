"""Post-processing: the page that goes with a release."""
