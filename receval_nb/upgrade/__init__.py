"""Reports, exports and histories of earlier formats. No other part of the kit knows those formats."""
