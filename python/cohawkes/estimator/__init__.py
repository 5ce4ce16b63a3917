"""What every model shares: settings, summary, saving and its answers as tables."""
