"""The experiments of the two papers, run through the public estimators."""
