"""What earlier releases stored, brought up to date. No other part knows the earlier formats."""
