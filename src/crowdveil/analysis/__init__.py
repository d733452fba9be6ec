"""What can be learnt from published counts. Post-processing: it costs no privacy."""
