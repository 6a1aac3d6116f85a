"""The subprocess that holds ops and frameworks, so that a crash or an import cannot hurt the controller."""
