"""The six questions that a reviewer asks of every study, each answered from the record of what was done."""
