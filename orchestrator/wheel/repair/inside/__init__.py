"""Programs that repair runs where the libraries to vendor are installed."""
