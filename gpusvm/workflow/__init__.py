"""From a data file to a fitted model and its report: what commands and experiments share."""
